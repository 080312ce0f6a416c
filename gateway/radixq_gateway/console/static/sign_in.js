// The form that asks for an admin key.

import { storeKey } from "./api.js";
import { h } from "./dom.js";
import { code, field, notice } from "./widgets.js";

const PROBLEMS = {
  invalid_api_key: "That key is wrong or revoked.",
  admin_required: "That key is not an admin's.",
};

/** `refusal` is the error that the last key met, if there was a key. */
export function signIn(refusal, proceed) {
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
    h("p.muted", {}, "The console shows everyone's requests, so it needs an admin key."),
    refusal && notice("bad", PROBLEMS[refusal.code]),
    field("Admin key", key),
    h("label.check", {}, remember, "Stay signed in on this device"),
    h("button.primary", {}, "Sign in"),
    h("p.muted.small", {}, "To make one: ", code("radixq keys create NAME --admin")),
  );
}
