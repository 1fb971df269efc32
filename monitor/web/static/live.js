// Fetches the page periodically and patches the DOM, which preserves focus, typed text, selections
// and the scroll position.

const REFRESH_MS = 2000;
const TIMEOUT_MS = 6000;
const DEBOUNCE_MS = 150;

const main = document.querySelector("main");
const offline = document.getElementById("offline");
const pause = document.getElementById("pause");

let timer;
let latestRequest = 0;
let isPaused = false;
let lastResponseTime = new Date();

function patchAttributes(current, incoming) {
  for (const name of current.getAttributeNames()) {
    if (!incoming.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of incoming.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
}

// A node with an id is matched by it, and any other by its position among nodes of its type.
function patchChildren(parent, incoming) {
  const getKey = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const unmatched = new Map();
  for (const node of parent.childNodes) {
    if (!unmatched.has(getKey(node))) unmatched.set(getKey(node), []);
    unmatched.get(getKey(node)).push(node);
  }
  const children = [...incoming.childNodes].map((node) => {
    const current = unmatched.get(getKey(node))?.shift();
    return current ? patchNode(current, node) : node;
  });
  for (const node of [...unmatched.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of children) {
    // Moving a node drops its focus, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchNode(current, incoming) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.nodeValue !== incoming.nodeValue) current.nodeValue = incoming.nodeValue;
  } else if (!current.isEqualNode(incoming)) {
    patchAttributes(current, incoming);
    patchChildren(current, incoming);
  }
  return current;
}

async function fetchPage() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // A proxy's error page counts as no response.
    return page.querySelector("main > #view") ? page : null;
  } catch {
    return null;
  }
}

function showConnection(isReachable) {
  if (isReachable) lastResponseTime = new Date();
  else if (offline.hidden) {
    const time = lastResponseTime.toISOString().slice(0, 19).replace("T", " ");
    offline.textContent = `The monitor cannot be reached. This is its state at ${time} UTC.`;
    document.title = "Unreachable · Sensor monitor";
  }
  offline.hidden = isReachable;
  showMode();
}

function showMode() {
  const mode = isPaused ? "Paused" : offline.hidden ? "Live" : "Offline";
  pause.textContent = mode;
  document.body.dataset.mode = mode;
}

// An update may remove the focused control, as when its mute ends.
function restoreFocus(section) {
  const control = section?.isConnected && section.querySelector("button:enabled, a[href]");
  (control || main).focus({ preventScroll: true });
}

export async function refreshPage() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const page = await fetchPage();
  if (request !== latestRequest) return;
  if (page) {
    const focused = document.activeElement;
    const section = focused.closest("section[id]");
    patchNode(main, page.querySelector("main"));
    if (!focused.isConnected) restoreFocus(section);
    document.title = page.title;
  }
  showConnection(page !== null);
  if (!isPaused && !document.hidden) timer = setTimeout(refreshPage, REFRESH_MS);
}

function scheduleRefresh(delay) {
  clearTimeout(timer);
  latestRequest++;
  if (delay !== null) timer = setTimeout(refreshPage, delay);
}

main.addEventListener("input", ({ target }) => {
  const fields = [...new FormData(target.form)].filter(([, value]) => value);
  const query = new URLSearchParams(fields);
  history.replaceState(null, "", `?${query}`);
  scheduleRefresh(DEBOUNCE_MS);
});
main.addEventListener("submit", (event) => event.preventDefault());

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && !event.target.closest("input, dialog")) {
    event.preventDefault();
    search.focus();
  }
});
document.addEventListener("visibilitychange", () => {
  scheduleRefresh(isPaused || document.hidden ? null : 0);
});
pause.addEventListener("click", () => {
  isPaused = !isPaused;
  scheduleRefresh(isPaused ? null : 0);
  showMode();
});

pause.hidden = false;
showMode();
scheduleRefresh(REFRESH_MS);
