// A stored image. It is fetched by script, because an <img> cannot send the key.

import { call } from "../api.js";
import { h, show } from "../dom.js";

export function storedImage(jobId, sha256, signal) {
  const onclick = () => (frame.ariaPressed = frame.ariaPressed !== "true");
  const frame = h(
    "button.picture",
    { "aria-label": "Enlarge the image", "aria-pressed": "false", onclick },
    "Loading the image…",
  );

  async function load() {
    try {
      const response = await call(`console/api/requests/${jobId}/images/${sha256}`, { signal });
      const url = URL.createObjectURL(await response.blob());
      signal.addEventListener("abort", () => URL.revokeObjectURL(url));
      show(frame, h("img", { src: url, alt: "An image in the prompt" }));
    } catch (error) {
      frame.replaceWith(h("span.file", {}, error.message));
    }
  }

  // A prompt may have dozens, and each costs the gateway a decoding.
  const watcher = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      watcher.disconnect();
      load();
    },
    { rootMargin: "400px" },
  );
  watcher.observe(frame);
  return frame;
}
