// Confirms an action, and sends it. The token is a header and never a cookie, so a request from
// another site cannot use it.

import { refreshPage } from "./live.js";

const TOKEN_KEY = "sensor-monitor-token";
const HOUR_MS = 3_600_000;
const TIMEOUT_MS = 30_000;
const TOAST_MS = 8000;
const ERROR_TOAST_MS = 60_000;

const RECORD_ACTIONS = ["acknowledge", "recalibrated", "replaced"];

const getElement = (id) => document.getElementById(id);
const dialog = getElement("confirm");
const form = dialog.querySelector("form");
const { hours, since, until, exclude, token, by, note, at } = form.elements;

// The request that the dialog shows. An earlier one may still be in flight.
let currentRequest;

function showField(id, isShown) {
  getElement(id).hidden = !isShown;
  getElement(id).control.required = isShown && id !== "length-field";
}

function showFields() {
  const isMute = currentRequest.action.action === "mute";
  showField("length-field", isMute);
  showField("until-field", isMute && !hours.value);
  for (const id of ["since-field", "exclude-field"]) getElement(id).hidden = !isMute;
  const isRecord = RECORD_ACTIONS.includes(currentRequest.action.action);
  for (const id of ["by-field", "note-field", "at-field"]) getElement(id).hidden = !isRecord;
  showField("token-field", !sessionStorage.getItem(TOKEN_KEY));
}

function showError(text) {
  getElement("confirm-error").textContent = text;
  getElement("confirm-error").hidden = !text;
}

function showBusy(isBusy) {
  form.ariaBusy = isBusy ? "true" : null;
  // A request that has been sent cannot be cancelled.
  getElement("cancel").textContent = isBusy ? "Close" : "Cancel";
}

function showToast(text, isError) {
  const toast = document.createElement("p");
  toast.textContent = text;
  toast.className = isError ? "critical" : "";
  getElement("toasts").append(toast);
  setTimeout(() => toast.remove(), isError ? ERROR_TOAST_MS : TOAST_MS);
}

function openDialog(button) {
  const { action, title, effect } = button.dataset;
  currentRequest = { action: JSON.parse(action), title };
  getElement("confirm-title").textContent = title;
  getElement("confirm-effect").textContent = effect;
  getElement("submit").textContent = button.textContent;
  form.reset();
  showBusy(false);
  showError("");
  showFields();
  dialog.showModal();
}

function getMuteFields() {
  const start = since.value ? new Date(since.value) : new Date();
  return {
    since: since.value ? start : undefined,
    until: hours.value ? new Date(start.getTime() + hours.value * HOUR_MS) : new Date(until.value),
    exclude_from_training: exclude.checked || undefined,
  };
}

function addFormFields(action) {
  if (action.action === "mute") return { ...action, ...getMuteFields() };
  if (!RECORD_ACTIONS.includes(action.action)) return action;
  return { ...action, by: by.value, note: note.value, at: at.value ? new Date(at.value) : null };
}

// Resolves to { error, isUnauthorized } or { message }.
async function sendAction(action) {
  const secret = sessionStorage.getItem(TOKEN_KEY) || token.value.trim();
  try {
    const response = await fetch("api/actions", {
      method: "POST",
      headers: { "X-Monitor-Token": secret, "Content-Type": "application/json" },
      body: JSON.stringify(addFormFields(action)),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (response.status === 401) {
      if (sessionStorage.getItem(TOKEN_KEY) === secret) sessionStorage.removeItem(TOKEN_KEY);
      return { error: "That is not the monitor's token.", isUnauthorized: true };
    }
    const body = await response.json();
    if (!response.ok) return { error: `Refused: ${body.error}` };
    sessionStorage.setItem(TOKEN_KEY, secret);
    return { message: body.message ?? "" };
  } catch {
    return { error: "No response from the monitor, so the action may not have been applied." };
  }
}

async function submitRequest(request) {
  showBusy(true);
  const { error, isUnauthorized, message } = await sendAction(request.action);
  const isShown = dialog.open && request === currentRequest;
  if (isShown) showBusy(false);
  if (!error) {
    if (isShown) dialog.close();
    showToast(`Done. ${request.title}. ${message}`.trim(), false);
    refreshPage();
  } else if (!isShown) {
    showToast(`${request.title}. ${error}`, true);
  } else {
    showError(error);
    if (isUnauthorized) {
      showFields();
      token.focus();
      token.select();
    }
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!form.ariaBusy) submitRequest(currentRequest);
});
hours.addEventListener("change", showFields);
getElement("cancel").addEventListener("click", () => dialog.close());
// The button that opened the dialog may have been removed by an update.
dialog.addEventListener("close", () => {
  const hasFocus = document.activeElement !== document.body && !dialog.contains(document.activeElement);
  if (!dialog.open && !hasFocus) getElement("main").focus({ preventScroll: true });
});
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-action]");
  if (button) openDialog(button);
});

// A link may have the token in its fragment, which the browser does not send to the server.
function readTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  const encoded = location.hash.slice("#token=".length).replaceAll("+", "%2B").replaceAll("&", "%26");
  const secret = new URLSearchParams(`token=${encoded}`).get("token").trim();
  if (/^[ -~]+$/.test(secret)) sessionStorage.setItem(TOKEN_KEY, secret);
  history.replaceState(null, "", location.pathname + location.search);
}

window.addEventListener("hashchange", readTokenFromLink);
readTokenFromLink();
