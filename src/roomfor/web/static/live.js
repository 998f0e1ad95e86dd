// Fetches the page again every few seconds and changes only what differs, so the reader keeps focus and place.
import { offerTheWayBack } from "./back.js";
import { drawTimeAxes, showReadOut } from "./charts.js";
import { copyOnClick } from "./copy.js";
import { askInReadersZone, inReadersZone, duration } from "./times.js";

const EVERY_MS = 3000;
const PATIENCE_MS = 10000;
const LONG_WORD = /[^\s-]{20}/;
const age = document.getElementById("age");
let drawnAt = Date.now();

// A change would undo a selection in the content. The age keeps counting meanwhile.
function isSelecting() {
  const selection = getSelection();
  const isTyping = document.activeElement.matches("input");
  return !isTyping && !selection.isCollapsed && document.getElementById("content").contains(selection.anchorNode);
}

async function refresh() {
  const [offline, refused] = ["offline", "refused"].map((id) => document.getElementById(id));
  try {
    const address = location.origin + location.pathname + location.search;
    const reply = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS), headers: { "X-Requested-With": "refresh" } });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const isPage = fresh.getElementById("age") !== null;
    refused.hidden = ![401, 403].includes(reply.status);
    offline.hidden = isPage || !refused.hidden;
    if (isPage) show(fresh);
  } catch {
    [offline.hidden, refused.hidden] = [false, true];
  }
}

function prepare(page) {
  inReadersZone(page);
  for (const cell of page.querySelectorAll("th, td")) {
    const texts = [cell, ...cell.querySelectorAll("*")].flatMap((element) => [...element.childNodes]);
    if (texts.some((node) => LONG_WORD.test(node.nodeValue ?? ""))) cell.classList.add("long");
  }
}

function show(fresh) {
  prepare(fresh);
  update(document.getElementById("banner"), fresh.getElementById("banner"));
  if (isSelecting()) return;
  const focused = document.activeElement;
  for (const id of ["age", "content"]) update(document.getElementById(id), fresh.getElementById(id));
  // Moving a row takes the focus from the link in it.
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = fresh.title;
  drawnAt = Date.now();
  drawTimeAxes();
  showReadOut();
}

// Elements with the same key stand for the same thing. A link is known by where it leads.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  return `${node.nodeName} ${node.id || node.dataset.key || node.getAttribute("href") || ""}`;
}

function update(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = next.nodeValue;
    return;
  }
  if (old.matches("input") || (old.matches("select") && !mayReplaceOptions(old))) return; // what was typed stays
  for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  updateChildren(old, next);
}

function mayReplaceOptions(select) {
  const isAsServed = select.selectedOptions[0] === (select.querySelector("[selected]") ?? select.options[0]);
  return isAsServed && select !== document.activeElement;
}

function updateChildren(old, next) {
  const unused = new Map();
  for (const child of old.childNodes) unused.set(keyOf(child), [...(unused.get(keyOf(child)) ?? []), child]);
  const children = [...next.childNodes].map((child) => {
    const same = unused.get(keyOf(child))?.shift();
    if (same) update(same, child);
    return same ?? child;
  });
  for (const gone of [...unused.values()].flat()) gone.remove();
  let place = old.firstChild;
  for (const child of children) {
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}

function countAge() {
  if (age.dataset.seconds === undefined) return;
  const seconds = Number(age.dataset.seconds) + (Date.now() - drawnAt) / 1000;
  age.textContent = `Read ${duration(seconds)} ago${isSelecting() ? ", held for your selection" : ""}`;
}

prepare(document);
copyOnClick();
askInReadersZone();
drawTimeAxes();
if ("live" in document.body.dataset) {
  setInterval(countAge, 1000);
  (async () => {
    for (;;) {
      await new Promise((wake) => setTimeout(wake, EVERY_MS));
      if (!document.hidden) await refresh();
    }
  })();
}
offerTheWayBack();
