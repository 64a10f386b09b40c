/** What both pages use to make elements. Text is only ever text here: nothing parses markup. */

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function el<K extends keyof HTMLElementTagNameMap>(tag: K, className = "", ...children: (Node | string)[]) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function link(href: string, ...children: (Node | string)[]) {
  return Object.assign(el("a", "", ...children), { href });
}

export const tableRow = (className: string, ...cells: (Node | string)[]) =>
  el("tr", className, ...cells.map((cell) => el("td", "", cell)));

export function setText(id: string, text: string | number) {
  const element = byId(id);
  if (element.textContent !== `${text}`) element.textContent = `${text}`;
}

/** Replaces only what differs, so that a refresh takes no link from under the pointer, and no selection. */
export function fill(parent: Node, children: Node[]) {
  children.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.appendChild(fresh);
    else if (old.cloneNode().isEqualNode(fresh.cloneNode())) fill(old, [...fresh.childNodes]);
    else old.replaceWith(fresh);
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

const colours = ["#ffb454", "#9ece6a", "#6ea8ff", "#4fe3c1", "#f78fd0", "#b69cff", "#ff8a70", "#e6e07a"];

/** A seat has one colour, on both pages. */
export const seatColour = (seat: number) => colours[seat % colours.length];

/** A name after its seat's colour. It is isolated, so that right-to-left text moves nothing around it. */
export function person(seat: number, name: string) {
  const dot = el("i", "dot");
  dot.style.background = seatColour(seat);
  return el("span", "person", dot, el("bdi", "", name));
}

export const millis = (ms: number) => `${ms < 10 ? ms.toFixed(1) : ms.toFixed(0)} ms`;

/** Gives a canvas the screen's pixels, and a context that draws in CSS pixels. */
export function surface(canvas: HTMLCanvasElement) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [w, h] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  if (canvas.width !== w || canvas.height !== h) [canvas.width, canvas.height] = [w, h];
  const g = canvas.getContext("2d") as CanvasRenderingContext2D;
  g.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  g.clearRect(0, 0, width, height);
  return { g, width, height };
}
