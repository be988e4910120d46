/** A call's arguments and its results are flat lists of these. web/native/wire.hpp is the other side. */
export type Item = number | string | Uint8Array;

/** A list as the engine takes it: its length, and then its items. */
export function counted(items: readonly Item[]): Item[] {
  return [items.length, ...items];
}

/** Takes a call's results in order. */
export class Reply {
  #position = 0;

  constructor(private readonly items: readonly Item[]) {}

  number(): number {
    return this.items[this.#position++] as number;
  }

  text(): string {
    return this.items[this.#position++] as string;
  }

  numberOrText(): number | string {
    return this.items[this.#position++] as number | string;
  }

  bytes(): Uint8Array<ArrayBuffer> {
    return this.items[this.#position++] as Uint8Array<ArrayBuffer>;
  }

  list<T>(take: () => T): T[] {
    return Array.from({ length: this.number() }, take);
  }

  texts(): string[] {
    return this.list(() => this.text());
  }
}
