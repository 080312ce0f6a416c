// The key that this tab is signed in with.

const KEY = "radixq.key";
// Signing out changes this value. A key that a tab keeps to itself counts only while the value is
// the one that it signed in under, so even a tab that was asleep is signed out.
const LAST_SIGN_OUT = "radixq.last-sign-out";

const lastSignOut = () => localStorage.getItem(LAST_SIGN_OUT) ?? "";

export function storedKey() {
  if ((sessionStorage.getItem(LAST_SIGN_OUT) ?? "") !== lastSignOut()) {
    sessionStorage.removeItem(KEY);
  }
  return sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
}

export function storeKey(key, beyondThisTab) {
  sessionStorage.setItem(LAST_SIGN_OUT, lastSignOut());
  (beyondThisTab ? localStorage : sessionStorage).setItem(KEY, key);
}

export function forgetKey() {
  (sessionStorage.getItem(KEY) ? sessionStorage : localStorage).removeItem(KEY);
}

export function signOutOfEveryTab() {
  localStorage.removeItem(KEY);
  localStorage.setItem(LAST_SIGN_OUT, Date.now());
}

/** Sign in with the token in the link that radixq prints, and take it out of the address bar. */
export function takeTokenFromLink() {
  const token = location.hash.match(/^#token=([\w-]+)/)?.[1];
  if (!token) return;
  storeKey(token, false);
  history.replaceState(null, "", "#/");
}
