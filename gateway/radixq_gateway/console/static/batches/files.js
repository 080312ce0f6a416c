// A batch's files. They are fetched by script, because a link cannot send the key.

import { ApiError, call } from "../api.js";
import { h, show } from "../dom.js";
import { bytes, dateTime, percent, plural, ratio } from "../format.js";
import { card } from "../widgets.js";

const TITLES = { input: "Input", output: "Output", error: "Errors" };
const ABSENCES = {
  pending: "Written when the batch ends.",
  none: "The batch ended without this file.",
  deleted: "Deleted by a client, or expired.",
};
const SAVING_MS = 60_000; // for the browser to start copying a blob, which it does not announce

let downloads = new AbortController(); // they outlive their page, but not a sign-out

export function stopDownloads() {
  downloads.abort();
  downloads = new AbortController();
}

/** The bytes stream into a blob, which the browser keeps on disk if it is large. */
async function download({ id, size }, name, onprogress) {
  const response = await call(`v1/files/${id}/content`, { signal: downloads.signal });
  let received = 0;
  const counter = new TransformStream({
    transform(chunk, stream) {
      onprogress(ratio((received += chunk.length), size));
      stream.enqueue(chunk);
    },
  });
  const counted = new Response(response.body.pipeThrough(counter), { headers: response.headers });
  const blob = await counted.blob().catch(() => {
    throw new ApiError({ message: "The download broke off, so nothing was saved." });
  });
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), SAVING_MS);
}

class FileRow {
  #use;
  #savedName;
  #shown = null;
  element = h("li");

  constructor(batchId, use) {
    this.#use = use;
    // The uploader's name for the file could end in .html or .exe.
    this.#savedName = `${batchId}_${use}.jsonl`;
  }

  draw(file, contents) {
    if (file.state === this.#shown) return; // a download may be under way
    this.#shown = file.state;
    const title = h("b", {}, TITLES[this.#use]);
    if (file.state !== "stored") {
      show(this.element, title, h("span.muted", {}, ABSENCES[file.state]));
      return;
    }
    const expiry = file.expires_at && ` · expires ${dateTime(file.expires_at)}`;
    const facts = h("div.muted.small", {}, bytes(file.size), expiry);
    const problem = h("div.problem.bad", { role: "alert" });
    const onclick = ({ target }) => target.ariaDisabled || this.#save(file, target, problem);
    const label = `Download the ${this.#use} file`;
    show(
      this.element,
      title,
      h("div", {}, h("bdi", {}, contents), facts, problem),
      h("button", { "aria-label": label, onclick }, "Download"),
    );
  }

  async #save(file, button, problem) {
    button.ariaDisabled = "true";
    show(problem);
    try {
      await download(file, this.#savedName, (share) => show(button, percent(share)));
    } catch (error) {
      if (error.code === "not_found") this.draw({ state: "deleted" });
      else show(problem, error.message);
    }
    button.ariaDisabled = null;
    show(button, "Download");
  }
}

export class Files {
  #rows;

  constructor(batchId) {
    this.#rows = new Map(Object.keys(TITLES).map((use) => [use, new FileRow(batchId, use)]));
    const items = [...this.#rows.values()].map((row) => row.element);
    this.element = card("Files", null, h("ul.files", {}, items));
  }

  draw({ batch, input_file, output_file, error_file }) {
    const { completed, ended } = batch;
    this.#rows.get("input").draw(input_file, input_file.filename);
    this.#rows.get("output").draw(output_file, plural(completed, "line"));
    this.#rows.get("error").draw(error_file, plural(ended - completed, "line"));
  }
}
