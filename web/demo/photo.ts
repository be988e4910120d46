import { contextOf } from "./dom.ts";

// Safari on a phone has no larger canvas than 4,096 pixels squared, and other browsers none with a longer side.
const MOST_PIXELS = matchMedia("(pointer: coarse)").matches ? 4096 ** 2 : 8192 ** 2;
const LONGEST_SIDE = 16384;

export interface Photo {
  /** Without its extension. */
  name: string;
  bitmap: ImageBitmap;
}

export async function decodePhoto(file: File): Promise<Photo> {
  try {
    return { name: file.name.replace(/\.[^.]*$/, ""), bitmap: await createImageBitmap(file) };
  } catch {
    throw new Error(`cannot read ${file.name}: it is damaged, or a kind of picture that this browser lacks`);
  }
}

/** A part of a larger photo at half its size, which makes it sharp and leaves room to see the enlargement. */
export async function samplePhoto(): Promise<Photo> {
  const response = await fetch("astronaut.png");
  const { name, bitmap } = await decodePhoto(new File([await response.blob()], "astronaut.png"));
  const size = { resizeWidth: 224, resizeHeight: 154, resizeQuality: "high" } as const;
  return { name, bitmap: await createImageBitmap(bitmap, 0, 0, 448, 308, size) };
}

/** The photo's pixels, fewer if its enlargement would not fit on a canvas. */
export function pixelsOf({ bitmap }: Photo, scale: number): ImageData {
  const fit = Math.min(
    Math.sqrt(MOST_PIXELS / (bitmap.width * bitmap.height)),
    LONGEST_SIDE / Math.max(bitmap.width, bitmap.height),
  );
  const side = (pixels: number): number => Math.max(Math.floor(pixels * Math.min(fit / scale, 1)), 1);
  const canvas = Object.assign(document.createElement("canvas"), {
    width: side(bitmap.width),
    height: side(bitmap.height),
  });
  const context = contextOf(canvas);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return context.getImageData(0, 0, canvas.width, canvas.height);
}
