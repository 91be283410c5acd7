// Keeps a page in step with its cluster over one websocket. docs/stream.md has the messages.
"use strict";

(() => {
  const presence = document.getElementById("presence");
  if (!presence) return;

  const SIGNED_OUT = 4401;
  const SILENCE_MS = 10000;
  const IDLE_REFRESH_MS = 5000;
  const FEED_ROWS = 50;

  const feed = document.querySelector("#feed[data-after]");
  const troubles = document.getElementById("troubles");
  const pauseButton = document.getElementById("pause");
  let after = feed?.dataset.after;
  let paused = false;
  let socket, watchdog, retry;
  let failures = 0;

  function connect() {
    hangUp();
    const url = new URL(presence.dataset.stream, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    url.search = feed ? location.search : "";
    url.searchParams.set("format", feed && !paused ? "html" : "status");
    if (feed) url.searchParams.set("after", after);
    socket = new WebSocket(url);
    socket.onmessage = (event) => hear(JSON.parse(event.data));
    socket.onclose = (event) => (event.code === SIGNED_OUT ? location.reload() : lose());
    watchdog = setTimeout(lose, SILENCE_MS);
  }

  function hangUp() {
    clearTimeout(watchdog);
    clearTimeout(retry);
    if (!socket) return;
    socket.onmessage = socket.onclose = null;
    socket.close();
  }

  function lose() {
    hangUp();
    if (!presence.querySelector("[data-probe]")) {
      presence.replaceChildren(document.getElementById("presence-lost").content.cloneNode(true));
    }
    nameTheCause();
    retry = setTimeout(connect, Math.min(500 * 2 ** failures++, 5000) * (0.5 + Math.random()));
  }

  async function nameTheCause() {
    const lost = presence.querySelector("[data-probe]");
    const answer = await fetch(lost.dataset.probe).catch(() => null);
    if (answer?.status === 503 && (await answer.text()).includes("database")) {
      lost.textContent = "The database is down, so this page is not being updated.";
    }
  }

  function hear(message) {
    failures = 0;
    clearTimeout(watchdog);
    watchdog = setTimeout(lose, SILENCE_MS);
    if (message.type === "decisions") {
      addRows(message);
    } else {
      Idiomorph.morph(presence, message.html, { morphStyle: "innerHTML" });
      Idiomorph.morph(troubles, message.troublesHtml.trim(), { morphStyle: "innerHTML" });
      refreshIfStale([message.changes, message.newest, message.state, message.phase].join());
    }
  }

  function addRows(message) {
    after = message.last;
    feed.insertAdjacentHTML("afterbegin", message.html);
    document.getElementById("feed-empty").hidden = true;
    if (feed.children.length > FEED_ROWS) {
      while (feed.children.length > FEED_ROWS) feed.lastElementChild.remove();
      const older = document.getElementById("older");
      const query = new URLSearchParams(location.search);
      query.set("before", feed.lastElementChild.dataset.number);
      older.search = query;
      older.hidden = false;
    }
    htmx.process(feed);
  }

  function setPaused(wanted) {
    if (wanted === paused) return;
    paused = wanted;
    pauseButton.setAttribute("aria-pressed", paused);
    pauseButton.querySelector("span").textContent = paused ? "Resume" : "Pause";
    connect();
  }

  pauseButton?.addEventListener("click", () => setPaused(!paused));
  // A row that is being read must not be pushed down the page.
  feed?.addEventListener("toggle", (event) => event.target.open && setPaused(true), true);

  let shown = "";
  let shownAt = performance.now();
  let notBefore = 0;

  async function refreshIfStale(version) {
    const regions = [...document.querySelectorAll("[data-follows]")];
    const began = performance.now();
    const stale = version !== shown || began - shownAt > IDLE_REFRESH_MS;
    if (!stale || began < notBefore || paused || document.hidden) return;
    if (!regions.length || presence.hasAttribute("data-fixed")) return;
    notBefore = Infinity;
    try {
      const address = location.href;
      const response = await fetch(address);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const readerIsBusy = document.querySelector(".htmx-request") || !getSelection().isCollapsed;
      if (response.status >= 500 || address !== location.href || readerIsBusy) return;
      for (const region of regions) update(region, page.getElementById(region.id));
      for (const id of ["behind", "mirrored", "caveat"]) {
        update(document.getElementById(id), page.getElementById(id));
      }
      [shown, shownAt] = [version, began];
    } catch {
      // The socket reports a server that has gone.
    } finally {
      // A page that is slow to draw is drawn less often.
      notBefore = began + 4 * (performance.now() - began);
    }
  }

  function update(region, fresh) {
    if (!fresh) return location.reload();
    if (region.dataset.version && region.dataset.version === fresh.dataset.version) return;
    const anchors = "anchored" in region.dataset && scrollY > 0 ? anchorsIn(region) : [];
    Idiomorph.morph(region, fresh, {
      ignoreActiveValue: true,
      callbacks: { beforeAttributeUpdated: (name) => name !== "open" },
    });
    htmx.process(region);
    const kept = anchors.find(({ element }) => element.isConnected);
    if (kept) scrollBy(0, kept.element.getBoundingClientRect().top - kept.top);
  }

  // A browser's own scroll anchoring gives up when what it holds on to is moved or removed.
  function anchorsIn(region) {
    const focused = region.contains(document.activeElement) ? [document.activeElement] : [];
    return [...focused, ...region.querySelectorAll("[id]")]
      .map((element) => ({ element, top: element.getBoundingClientRect().top }))
      .filter(({ top }) => top >= 0 && top < innerHeight);
  }

  connect();
})();
