// An answer while it streams, and then how fast it came.

import { h, show } from "../dom.js";
import { compact, count, duration, plural } from "../format.js";
import { requestLink } from "../links.js";
import { link, turn } from "../widgets.js";

export class Reply {
  #reasoning = h("div.text.reasoning");
  #answer = h("div.text");
  #footer = h("footer.muted.small");
  #asked = performance.now();
  #began = null;
  #id = null;
  #usage = null;
  #ending = null;

  element = turn("assistant", this.#reasoning, this.#answer, this.#footer);

  constructor() {
    this.element.ariaBusy = "true";
  }

  get text() {
    return this.#answer.textContent;
  }

  get hasBegun() {
    return this.#began !== null;
  }

  add({ id, usage, choices: [choice] }) {
    this.#began ??= performance.now();
    this.#id = id;
    this.#usage = usage ?? this.#usage;
    if (choice?.finish_reason === "length") this.#ending = "cut off by the token limit";
    if (choice?.delta.reasoning_content) this.#reasoning.append(choice.delta.reasoning_content);
    if (choice?.delta.content) this.#answer.append(choice.delta.content);
  }

  end(ending = this.#ending) {
    const facts = [`first token in ${duration(this.#began - this.#asked)}`];
    if (this.#usage) {
      const { prompt_tokens, prompt_tokens_details, completion_tokens } = this.#usage;
      const rate = (1000 * (completion_tokens - 1)) / (performance.now() - this.#began);
      facts.push(
        plural(completion_tokens, "token") +
          (completion_tokens > 1 ? ` at ${compact(rate)}/s` : ""),
        `${count(prompt_tokens_details.cached_tokens)} of ${count(prompt_tokens)} prompt tokens cached`,
      );
    }
    if (ending) facts.push(ending);
    show(this.#footer, `${facts.join(" · ")} · `, link(requestLink(this.#id), "Open the request"));
    this.element.ariaBusy = null;
  }
}
