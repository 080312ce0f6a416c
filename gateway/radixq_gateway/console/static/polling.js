// Keeping a page fresh.

import { update } from "./dom.js";
import { notice } from "./widgets.js";

const REFRESH_MS = 2000;

/**
 * Run `refresh` now, and again for as long as the page is open and it does not return false.
 * A failure is shown in `trouble`, beside whatever was shown last.
 */
export async function poll(refresh, trouble, signal, pause = REFRESH_MS) {
  while (!signal.aborted) {
    let hasFailed = false;
    try {
      const again = await refresh();
      update(trouble);
      if (again === false) return;
    } catch (error) {
      if (signal.aborted) return;
      hasFailed = true;
      update(
        trouble,
        notice("bad", error.message, "What is shown may be out of date. Trying again…"),
      );
    }
    await new Promise((resume) => setTimeout(resume, hasFailed ? REFRESH_MS : pause));
    await new Promise(requestAnimationFrame); // which a hidden tab does not get
  }
}
