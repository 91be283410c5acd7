// Loaded before the page is drawn, so that a chosen theme never flashes the other one first.
"use strict";

const THEME_KEY = "kscheduler-theme";

try {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
} catch {
  // Storage is blocked: the system's theme applies.
}

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-theme-switch]")) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem(THEME_KEY, root.dataset.theme === system ? "" : root.dataset.theme);
});
