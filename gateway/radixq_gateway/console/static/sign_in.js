// The form that asks for an admin key, or for the admin token while no key exists.

import { h } from "./dom.js";
import { storeKey } from "./session.js";
import { code, field, notice } from "./widgets.js";

const PROBLEMS = {
  invalid_api_key: "That key is wrong or revoked.",
  admin_required: "That key is not an admin's.",
  metrics_only: "That key is not an admin's.",
  admin_token_required: "That token is wrong, or has been replaced.",
};
const ADMIN_KEY = {
  label: "Admin key",
  reason: "The console shows everyone's requests, so it needs an admin key.",
  advice: "To make one: ",
  command: "radixq keys create NAME --admin",
};
const ADMIN_TOKEN = {
  label: "Admin token",
  reason: "The console shows everyone's requests, so it needs the admin token.",
  advice: "Open the link that radixq printed when it started, or run ",
  command: "radixq token",
};

/** `refusal` is the gateway's error, which is shown only if it was a key that met it. */
export function signIn(refusal, hadKey, proceed) {
  const wanted = refusal.code === "admin_token_required" ? ADMIN_TOKEN : ADMIN_KEY;
  const key = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*", // nothing else fits in a header
    autocomplete: "current-password",
  });
  const remember = h("input", { type: "checkbox" });

  function onsubmit(event) {
    event.preventDefault();
    storeKey(key.value.trim(), remember.checked);
    proceed();
  }

  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", {}, "Sign in"),
    h("p.muted", {}, wanted.reason),
    hadKey && notice("bad", PROBLEMS[refusal.code]),
    field(wanted.label, key),
    h("label.check", {}, remember, "Stay signed in on this device"),
    h("button.primary", {}, "Sign in"),
    h("p.muted.small", {}, wanted.advice, code(wanted.command)),
  );
}
