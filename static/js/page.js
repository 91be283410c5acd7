// Conveniences. Every page works without them.
"use strict";

async function copy(text, control) {
  await navigator.clipboard.writeText(text);
  const label = control.querySelector("span");
  label.dataset.text ??= label.textContent;
  label.textContent = "Copied";
  setTimeout(() => (label.textContent = label.dataset.text), 1500);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-copy]");
  if (button) {
    // Without HTTPS there is no clipboard, and selecting the text is the next best thing.
    copy(button.dataset.copy, button).catch(() =>
      getSelection().selectAllChildren(button.previousElementSibling),
    );
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector('[aria-keyshortcuts="/"]');
  if (event.key === "/" && search && !event.target.closest("input, select, textarea")) {
    event.preventDefault();
    search.focus();
  }
});

// The second click of a double click would repeat the action, and drop the first one's answer.
const DOUBLE_CLICK_MS = 1000;
const sentAt = new WeakMap();
document.addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") === "post" && !event.defaultPrevented) {
    if (event.timeStamp - sentAt.get(event.target) < DOUBLE_CLICK_MS) return event.preventDefault();
    sentAt.set(event.target, event.timeStamp);
  }
  const busy = event.target.dataset.busy;
  if (busy) {
    event.submitter.textContent = busy;
    event.submitter.setAttribute("aria-busy", "true");
  }
});

document.addEventListener("htmx:afterRequest", (event) => {
  const notice = document.getElementById("request-failed");
  const status = event.detail.xhr.status;
  if (!notice || (!status && !event.detail.error)) return;
  notice.hidden = Boolean(event.detail.successful);
  notice.textContent = status
    ? `The server answered with error ${status}. Reload the page to see why.`
    : "The server cannot be reached, so this page may be out of date.";
});

// The server is loading the cluster. The page stays as it is, and the request is made again.
const asksAgain = new WeakMap();

document.addEventListener("htmx:beforeRequest", (event) => {
  clearTimeout(asksAgain.get(event.detail.elt));
});

document.addEventListener("htmx:beforeSwap", (event) => {
  const { xhr, requestConfig } = event.detail;
  const seconds = xhr.status === 202 && xhr.getResponseHeader("Retry-After");
  const source = requestConfig.elt;
  const notice = document.getElementById("request-waiting");
  if (notice) notice.hidden = !seconds || source.matches(".loading, [aria-busy]");
  if (!seconds) return;
  event.detail.shouldSwap = false;
  const again = () => source.isConnected && htmx.ajax("GET", requestConfig.path, { source });
  asksAgain.set(source, setTimeout(again, 1000 * seconds));
});

// A swap must not fold up what the reader has opened, or open what they have folded.
document.addEventListener("htmx:oobBeforeSwap", (event) => {
  for (const old of event.detail.target.querySelectorAll("details[id]")) {
    const fresh = event.detail.fragment.querySelector(`#${CSS.escape(old.id)}`);
    if (fresh) fresh.open = old.open;
  }
});

document.addEventListener("input", (event) => {
  const shown = event.target.id && document.querySelector(`output[for="${event.target.id}"]`);
  if (shown) shown.value = event.target.value;
});
