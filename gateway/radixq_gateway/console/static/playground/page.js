// The playground: a chat through the public API, with images that are dropped, pasted or chosen.

import { read } from "../api.js";
import { h, show, update } from "../dom.js";
import { poll } from "../polling.js";
import { code, empty, notice, turn } from "../widgets.js";
import { Attachments, thumbnail } from "./attachments.js";
import { chunksOf } from "./events.js";
import { Reply } from "./reply.js";
import { Settings } from "./settings.js";

const NEAR_THE_END_PX = 80;

export class Playground {
  #turns = [];
  #answering = null; // the AbortController of the answer that is under way
  #settings = new Settings();
  #attachments = new Attachments();
  #trouble = h("div.stack");
  #absence = h("div.stack");
  #failure = h("div.stack");
  #log = h("div.log", { role: "log", tabindex: 0, "aria-label": "Conversation" });
  #send = h("button.primary", {}, "Send");
  // Not in Send's place, where the second half of a double click would press it.
  #stop = h(
    "button",
    { type: "button", hidden: true, onclick: () => this.#answering.abort() },
    "Stop",
  );
  #message = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    placeholder: "Ask something. Enter sends it, and Shift+Enter starts a new line.",
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#send.click();
    },
  });
  #element = this.#build();

  open(signal) {
    const offerModels = async () => {
      const models = await read("chat-models", {}, signal);
      if (models.length) this.#settings.offer(models);
      this.#send.disabled = !models.length;
      const advice = ["Start one with ", code("radixq worker MODEL"), "."];
      update(
        this.#absence,
        !models.length && notice("warn", "No worker serves a model that can chat.", advice),
      );
    };
    this.#send.disabled = true;
    poll(offerModels, this.#trouble, signal);
    return this.#element;
  }

  clear() {
    this.#answering?.abort();
    this.#turns = [];
    this.#setDraft({ text: "", images: [] });
    show(this.#failure);
    show(this.#log);
  }

  #build() {
    const picker = h("input", {
      type: "file",
      accept: "image/*,.heic,.heif",
      multiple: true,
      hidden: true,
      onchange: () => this.#attach(picker.files).then(() => (picker.value = "")),
    });
    const onsubmit = (event) => {
      event.preventDefault();
      if (!this.#answering) this.#ask();
    };
    const actions = h(
      "div.actions",
      {},
      h("button", { type: "button", onclick: () => picker.click() }, "Add an image"),
      h("button.quiet", { type: "button", onclick: () => this.clear() }, "New chat"),
      h("span.sending", {}, this.#stop, this.#send),
    );
    const composer = h(
      "form.composer",
      { onsubmit },
      this.#failure,
      this.#attachments.element,
      this.#message,
      picker,
      actions,
    );
    const welcome = empty(
      "Drop an image here, or just ask.",
      "This calls ",
      code("/v1/chat/completions"),
      ", so it is queued and stored like any other request.",
    );
    const chat = h("section.card.chat", { "aria-label": "Chat" }, this.#log, welcome, composer);

    const takeFiles = (event, { files }) => {
      chat.classList.remove("dropping");
      if (!files.length) return;
      event.preventDefault();
      this.#attach(files);
    };
    return h(
      "div.stack",
      {
        ondragover: (event) => {
          if (!event.dataTransfer.types.includes("Files")) return;
          event.preventDefault();
          chat.classList.add("dropping");
        },
        ondragleave: () => chat.classList.remove("dropping"),
        ondrop: (event) => takeFiles(event, event.dataTransfer),
        onpaste: (event) => takeFiles(event, event.clipboardData),
      },
      h("h1", {}, "Playground"),
      this.#trouble,
      this.#absence,
      h("div.playground", {}, chat, this.#settings.element),
    );
  }

  async #attach(files) {
    await this.#attachments
      .add(files)
      .catch((error) => show(this.#failure, notice("bad", error.message)));
    this.#message.focus();
  }

  #setDraft({ text, images }) {
    this.#message.value = text;
    this.#attachments.set(images);
  }

  async #ask() {
    const draft = { role: "user", text: this.#message.value, images: this.#attachments.images };
    if (!draft.text.trim() && !draft.images.length) return;
    const turns = this.#turns;
    const reply = new Reply();
    const question = turn("user", draft.images.map(thumbnail), h("div.text", {}, draft.text));
    this.#setDraft({ text: "", images: [] });
    show(this.#failure);
    this.#log.append(question, reply.element);
    this.#log.scrollTop = this.#log.scrollHeight;
    this.#setAnswering(new AbortController());
    try {
      const request = this.#settings.request([...turns, draft]);
      for await (const chunk of chunksOf(request, this.#answering.signal)) {
        this.#following(() => reply.add(chunk));
      }
      this.#following(() => reply.end());
    } catch (error) {
      if (error.name !== "AbortError") show(this.#failure, notice("bad", error.message));
      if (reply.hasBegun) reply.end(error.name === "AbortError" ? "stopped" : "failed");
    }
    this.#setAnswering(null);
    if (reply.hasBegun) {
      turns.push(draft, { role: "assistant", text: reply.text });
    } else if (turns === this.#turns) {
      reply.element.remove();
      this.#takeBack(draft, question);
    }
  }

  #setAnswering(controller) {
    if (document.activeElement === this.#stop) this.#message.focus();
    this.#answering = controller;
    this.#stop.hidden = !controller;
    this.#send.ariaDisabled = controller && "true";
  }

  /** An unanswered message goes back to where it can be mended, unless another is there by now. */
  #takeBack(draft, question) {
    if (this.#message.value || this.#attachments.images.length) {
      const note = h("div.text.note", {}, "Not answered, and left out of the conversation.");
      question.querySelector(".parts").append(note);
    } else {
      question.remove();
      this.#setDraft(draft);
    }
  }

  /** Keep the end of the chat in view, unless the reader has scrolled away from it. */
  #following(change) {
    const log = this.#log;
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_THE_END_PX;
    change();
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }
}
