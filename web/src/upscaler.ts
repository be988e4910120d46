import { requireArgument, requireCount } from "./errors.js";
import type { InferenceSession } from "./session.js";
import { type Item, Reply } from "./wire.js";

/** RGBA pixels, as in an ImageData. */
export interface Picture {
  readonly width: number;
  readonly height: number;
  readonly data: Uint8ClampedArray<ArrayBuffer>;
}

/** A finished part of the large picture. Where tiles are cross-faded, a later one paints over an earlier one's edge. */
export interface Tile extends Picture {
  readonly x: number;
  readonly y: number;
  /** The fraction of all tiles that is done. */
  readonly progress: number;
}

export interface UpscaleOptions {
  /** The side of a tile, where the model leaves it open. The default is 256, and 0 runs the whole picture at once. */
  tile?: number;
  onTile?: (tile: Tile) => void;
}

function pictureItems({ width, height, data }: Picture): Item[] {
  const length = 4 * requireCount(width, "the picture's width") * requireCount(height, "the picture's height");
  requireArgument(
    length > 0 && ArrayBuffer.isView(data) && data.byteLength === length,
    `the picture is not ${width} x ${height} pixels of 8-bit RGBA, or is empty`,
  );
  return [width, height, new Uint8Array(data.buffer, data.byteOffset, data.byteLength)];
}

function takePicture(reply: Reply): Picture {
  return { width: reply.number(), height: reply.number(), data: new Uint8ClampedArray(reply.bytes().buffer) };
}

/** Enlarges pictures of any size with a super-resolution model, as `tindra upscale` does. */
export class Upscaler {
  private constructor(
    private readonly session: InferenceSession,
    readonly scale: number,
    /** 1 for a model of luma, 3 for one of RGB. */
    readonly channels: number,
    /** False if the output looks nothing like the input, as an untrained model's does not. */
    readonly resemblesInput: boolean,
  ) {}

  /** Learns the model's scale, layout and range by running it. Rejects, with the reason, if it enlarges no pictures. */
  static async create(session: InferenceSession): Promise<Upscaler> {
    const reply = await session.call("describeUpscaler", []);
    return new Upscaler(session, reply.number(), reply.number(), reply.number() !== 0);
  }

  async upscale(picture: Picture, { tile = 256, onTile }: UpscaleOptions = {}): Promise<Picture> {
    const items = [requireCount(tile, "tile"), onTile ? 1 : 0, ...pictureItems(picture)];
    const reply = await this.session.call("upscale", items, (results) => {
      const event = new Reply(results);
      onTile?.({ progress: event.number(), x: event.number(), y: event.number(), ...takePicture(event) });
    });
    return takePicture(reply);
  }

  /** The same size without the model, to compare with. */
  async bicubic(picture: Picture): Promise<Picture> {
    return takePicture(await this.session.call("bicubic", pictureItems(picture)));
  }
}
