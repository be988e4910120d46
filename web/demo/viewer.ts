// The two enlargements, one over the other, under a slider.

import type { Picture, Tile } from "tindra";

import { contextOf, element } from "./dom.ts";

const stage = element("stage", HTMLElement);
const viewport = element("viewport", HTMLElement);
const pictures = element("pictures", HTMLElement);
const enlarged = element("enlarged", HTMLCanvasElement);
const bicubic = element("bicubic", HTMLCanvasElement);
const tileMark = element("tile-mark", HTMLElement);
const split = element("split", HTMLInputElement);
const zoom = element("zoom", HTMLButtonElement);

/** The divider stays where it is on the screen while the pictures move beneath it. */
function placeDivider(): void {
  const divider = stage.getBoundingClientRect().left + (stage.clientWidth * split.valueAsNumber) / 100;
  stage.style.setProperty("--split", `${split.value}%`);
  stage.style.setProperty("--cut", `${divider - pictures.getBoundingClientRect().left}px`);
}

function setZoom(on: boolean): void {
  zoom.setAttribute("aria-pressed", String(on));
  stage.classList.toggle("zoomed", on);
  viewport.tabIndex = on ? 0 : -1;
  viewport.scrollTo(
    (viewport.scrollWidth - viewport.clientWidth) / 2,
    (viewport.scrollHeight - viewport.clientHeight) / 2,
  );
  placeDivider();
}

function draw(canvas: HTMLCanvasElement, { data, width, height }: Picture, x = 0, y = 0): void {
  contextOf(canvas).putImageData(new ImageData(data, width, height), x, y);
}

/** Both sides start as bicubic, and tiles then replace one of them. */
export function showBicubic(picture: Picture): void {
  for (const canvas of [enlarged, bicubic]) {
    canvas.width = picture.width;
    canvas.height = picture.height;
    draw(canvas, picture);
  }
  stage.style.setProperty("--ratio", String(picture.width / picture.height));
  stage.style.setProperty("--zoomed-width", `${picture.width / devicePixelRatio}px`);
  zoom.disabled = false;
  setZoom(false);
}

export function showTile(tile: Tile): void {
  draw(enlarged, tile, tile.x, tile.y);
  const across = (pixels: number): string => `${(100 * pixels) / enlarged.width}%`;
  const down = (pixels: number): string => `${(100 * pixels) / enlarged.height}%`;
  Object.assign(tileMark.style, {
    left: across(tile.x),
    top: down(tile.y),
    width: across(tile.width),
    height: down(tile.height),
  });
  tileMark.hidden = false;
}

export function endTiles(): void {
  tileMark.hidden = true;
}

export async function save(name: string): Promise<void> {
  const png = await new Promise<Blob | null>((resolve) => enlarged.toBlob(resolve, "image/png"));
  if (!png) throw new Error("the browser could not encode so large a picture");
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(png), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

split.addEventListener("input", placeDivider);
viewport.addEventListener("scroll", placeDivider);
new ResizeObserver(placeDivider).observe(stage);
zoom.addEventListener("click", () => setZoom(!stage.classList.contains("zoomed")));

// A finger scrolls by itself, and a mouse does not.
viewport.addEventListener("pointermove", (event) => {
  if (event.pointerType === "mouse" && event.buttons === 1) viewport.scrollBy(-event.movementX, -event.movementY);
});
