// Shows the page that the address names, or the sign-in form when the gateway wants a key.

import { access, watchKey } from "./api.js";
import { batchPage } from "./batches/detail.js";
import { stopDownloads } from "./batches/files.js";
import { batchesPage } from "./batches/list.js";
import { show } from "./dom.js";
import { currentPlace } from "./links.js";
import { overviewPage } from "./overview/page.js";
import { Playground } from "./playground/page.js";
import { requestPage } from "./requests/detail.js";
import { searchPage } from "./requests/search.js";
import { forgetKey, signOutOfEveryTab, storedKey, takeTokenFromLink } from "./session.js";
import { signIn } from "./sign_in.js";
import { applyTheme, switchTheme } from "./theme.js";
import { arrive, forgetTrail } from "./trail.js";
import { empty, link } from "./widgets.js";

const main = document.querySelector("main");
const signOut = document.querySelector("#sign-out");
let visit = new AbortController(); // ends a page's polling and calls when it is left
let playground = new Playground(); // outlives a visit, so that a look at a request loses no chat

function pageAt({ page, id, query }, stop, signal) {
  if (page === "") return ["Overview", overviewPage(query, signal)];
  if (page === "requests" && id) return ["Request", requestPage(id, signal)];
  if (page === "requests") return ["Requests", searchPage(query, stop, signal)];
  if (page === "batches" && id) return ["Batch", batchPage(id, query, signal)];
  if (page === "batches") return ["Batches", batchesPage(query, signal)];
  if (page === "playground") return ["Playground", playground.open(signal)];
  return ["Not found", empty("There is no such page.", link("#/", "Go to the overview"))];
}

function enter(build) {
  visit.abort();
  visit = new AbortController();
  const [title, content] = build(visit.signal);
  document.title = `${title} · radixq`;
  signOut.hidden = !storedKey();
  show(main, content);
  main.focus({ preventScroll: true });
}

function navigate() {
  takeTokenFromLink();
  const [place, stop] = [currentPlace(), arrive()];
  for (const tab of document.querySelectorAll(".bar nav a")) {
    tab.ariaCurrent = tab.hash === `#/${place.page}` ? "page" : null;
  }
  enter((signal) => pageAt(place, stop, signal));
  watchKey(visit.signal);
  resume(stop);
}

/** Put the reader back where they were on this page, or at its top if it is new. */
function resume({ top, height, next }) {
  document.body.style.minHeight = top ? `${height}px` : ""; // the content may have yet to load
  scrollTo(0, top);
  const followed = [...main.querySelectorAll("a")].find((each) => each.hash === next);
  followed?.focus({ preventScroll: true });
}

function clearScreen() {
  stopDownloads();
  forgetTrail();
  resume({ top: 0 });
  playground.clear();
  playground = new Playground(); // its settings hold a system prompt
  enter(() => ["Signed out", empty("You are signed out.")]);
}

function askForKey(refusal) {
  const hadKey = Boolean(storedKey());
  forgetKey();
  clearScreen();
  enter(() => ["Sign in", signIn(refusal, hadKey, navigate)]);
  main.querySelector("input").focus();
}

/** The screen is cleared at once. The gateway's refusal then says which form to show. */
function onSignedOut() {
  clearScreen();
  watchKey(visit.signal);
}

access.addEventListener("refused", ({ detail }) => askForKey(detail));
signOut.addEventListener("click", () => {
  signOutOfEveryTab();
  onSignedOut();
});
addEventListener("storage", () => {
  if (!signOut.hidden && !storedKey()) onSignedOut(); // in another tab
});
document.querySelector("#theme").addEventListener("click", switchTheme);
addEventListener("hashchange", navigate);
applyTheme();
navigate();
