// Fetches the page again every few seconds and swaps in the new content, keeping the reader's place.
const EVERY_MS = 3000;

const isBusy = () =>
  document.hidden || !getSelection().isCollapsed || document.activeElement.matches("input, select, textarea");

async function refresh() {
  if (isBusy()) return;
  const offline = document.getElementById("offline");
  try {
    const reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(10000) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    offline.hidden = fresh.getElementById("content") !== null;
    if (offline.hidden && !isBusy()) for (const id of ["age", "banner", "content"]) swap(id, fresh);
  } catch {
    offline.hidden = false;
  }
}

function swap(id, fresh) {
  const [old, next] = [document.getElementById(id), fresh.getElementById(id)];
  if (old.innerHTML === next.innerHTML) return;
  const stops = (part) => [...part.querySelectorAll("a, button, [tabindex]")];
  const focused = stops(old).indexOf(document.activeElement);
  const scrolled = [...old.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  const form = old.querySelector("form");
  if (form) next.querySelector("form")?.replaceWith(form); // what was typed stays
  old.replaceChildren(...next.childNodes);
  old.querySelectorAll(".scroll").forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
  stops(old)[focused]?.focus({ preventScroll: true });
}

(async () => {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, EVERY_MS));
    await refresh();
  }
})();
