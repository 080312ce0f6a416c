// The images that will go with the next message.

import { h, show } from "../dom.js";

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

/** The gateway takes formats that a browser may not show, such as HEIC. Those go by their name. */
export function thumbnail({ name, url }) {
  const onerror = ({ target }) => target.replaceWith(h("span.file", {}, name));
  return h("img", { src: url, alt: name, onerror });
}

export class Attachments {
  element = h("div.attachments");
  images = [];

  async add(files) {
    const read = [...files].map(async (file) => ({ name: file.name, url: await dataUrl(file) }));
    const added = await Promise.all(read);
    this.set([...this.images, ...added]);
  }

  set(images) {
    this.images = images;
    const chips = images.map((image) => {
      const onclick = () => this.set(images.filter((other) => other !== image));
      const remove = h(
        "button",
        { type: "button", "aria-label": `Remove ${image.name}`, onclick },
        "×",
      );
      return h("div", {}, thumbnail(image), remove);
    });
    show(this.element, chips);
  }
}
