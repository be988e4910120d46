// Files arrive by a drop, a paste or a button.

import { element } from "./dom.ts";

export function onFiles(take: (files: File[]) => void): void {
  const offer = (files: FileList | null | undefined): void => {
    if (files?.length) take([...files]);
  };
  for (const kind of ["photo", "model"]) {
    const input = element(`${kind}-file`, HTMLInputElement);
    element(`choose-${kind}`, HTMLButtonElement).addEventListener("click", () => input.click());
    input.addEventListener("change", () => {
      offer(input.files);
      input.value = ""; // Or choosing the same file again would do nothing.
    });
  }

  const hint = element("drop-hint", HTMLElement);
  addEventListener("dragover", (event) => {
    event.preventDefault();
    hint.hidden = !event.dataTransfer?.types.includes("Files");
  });
  addEventListener("dragleave", (event) => (hint.hidden ||= event.relatedTarget === null));
  addEventListener("drop", (event) => {
    event.preventDefault();
    hint.hidden = true;
    offer(event.dataTransfer?.files);
  });
  addEventListener("paste", (event) => offer(event.clipboardData?.files));
}
