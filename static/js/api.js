// Draws the OpenAPI document with the Swagger UI that django-ninja ships.
(() => {
  const place = document.getElementById("api-docs");
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const followTheme = () =>
    root.classList.toggle("dark-mode", root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  new MutationObserver(followTheme).observe(root, { attributeFilter: ["data-theme"] });
  system.addEventListener("change", followTheme);
  followTheme();

  // Its links to operations lie inside buttons, where a screen reader cannot tell the two apart.
  // Opening an operation still puts its link in the address bar.
  const withoutNestedLinks = ({ React }) => ({
    components: { DeepLink: ({ text }) => React.createElement("span", null, text) },
  });

  // It draws controls with no name, and boxes that only a mouse can scroll.
  new MutationObserver(() => {
    for (const button of place.querySelectorAll(".copy-to-clipboard button")) button.ariaLabel = "Copy";
    for (const select of place.querySelectorAll("[data-param-name] select")) {
      select.ariaLabel = select.closest("[data-param-name]").dataset.paramName;
    }
    for (const box of place.querySelectorAll("pre")) box.tabIndex = 0;
  }).observe(place, { childList: true, subtree: true });

  SwaggerUIBundle({
    plugins: [withoutNestedLinks],
    domNode: place,
    url: place.dataset.document,
    deepLinking: true,
    defaultModelsExpandDepth: 0,
    syntaxHighlight: false, // its colours have too little contrast
    validatorUrl: null,
    requestInterceptor(request) {
      request.headers["X-CSRFToken"] = place.dataset.csrf;
      return request;
    },
  });
})();
