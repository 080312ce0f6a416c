// The playground's model and sampling.

import { h, show } from "../dom.js";
import { card, field } from "../widgets.js";

export class Settings {
  #model = h("select");
  #system = h("textarea", { rows: 3, placeholder: "None" });
  #maxTokens = h("input", { type: "number", min: 1, value: 256 });
  #temperature = h("input", { type: "number", min: 0, max: 2, step: "any", value: 0 });
  #detail = h(
    "select",
    {},
    h("option", { value: "low" }, "Low: one tile"),
    h("option", { value: "auto" }, "The model's default"),
  );

  element = card(
    "Settings",
    null,
    h(
      "div.fields",
      {},
      field("Model", this.#model),
      field("System prompt", this.#system),
      field("Max tokens", this.#maxTokens),
      field("Temperature", this.#temperature),
      field("Image detail", this.#detail),
    ),
  );

  offer(models) {
    const offered = [...this.#model.options].map((option) => option.value);
    if (offered.join("\n") === models.join("\n")) return;
    const chosen = this.#model.value;
    show(
      this.#model,
      models.map((name) => h("option", { value: name, selected: name === chosen }, name)),
    );
  }

  /** The body of a request for the next answer. Turns are `{role, text, images}`. */
  request(turns) {
    const imagePart = ({ url }) => ({
      type: "image_url",
      image_url: { url, detail: this.#detail.value },
    });
    const messages = turns.map(({ role, text, images = [] }) => ({
      role,
      content: images.length ? [...images.map(imagePart), { type: "text", text }] : text,
    }));
    if (this.#system.value.trim())
      messages.unshift({ role: "system", content: this.#system.value });
    const number = (input) => (input.value === "" ? undefined : input.valueAsNumber);
    return {
      model: this.#model.value,
      messages,
      max_tokens: number(this.#maxTokens),
      temperature: number(this.#temperature),
    };
  }
}
