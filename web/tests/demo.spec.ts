import { readFileSync } from "node:fs";
import { basename, join } from "node:path";

import type { Page } from "@playwright/test";

import { MODELS, ROOT } from "../scripts/folders.ts";
import { expect, test } from "./fixtures.ts";

const PHOTO = join(ROOT, "examples/astronaut.png");

function idle(page: Page): Promise<void> {
  return expect(page.locator("body")).toHaveAttribute("aria-busy", "false");
}

async function drop(page: Page, ...files: (string | { name: string; bytes: Buffer })[]): Promise<void> {
  const contents = files
    .map((file) => (typeof file === "string" ? { name: basename(file), bytes: readFileSync(file) } : file))
    .map(({ name, bytes }) => ({ name, base64: bytes.toString("base64") }));
  await page.evaluate((dropped) => {
    const dataTransfer = new DataTransfer();
    for (const { name, base64 } of dropped) {
      const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
      dataTransfer.items.add(new File([bytes], name, { type: name.endsWith(".png") ? "image/png" : "" }));
    }
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
  }, contents);
}

/** The mean step between neighbouring pixels, which is larger in a sharper picture. */
function sharpness(page: Page, id: string): Promise<number> {
  return page.locator(id).evaluate((canvas: HTMLCanvasElement) => {
    const data =
      canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? new Uint8ClampedArray();
    return data.reduce((sum, value, i) => sum + (value - (data[i - 4] ?? value)) ** 2, 0) / data.length;
  });
}

let requests: string[];

test.beforeEach(async ({ page, origin }) => {
  requests = [];
  page.on("request", (request) => requests.push(`${request.method()} ${request.url()}`));
  await page.goto(`${origin}/demo/`);
  await idle(page);
  await expect(page.getByRole("status")).toContainText("224 × 154 to 672 × 462");
});

test("a dropped photo is enlarged tile by tile and saved, and nothing leaves", async ({ page, origin, isolated }) => {
  await expect(page.locator("#engine")).toContainText(isolated ? /\d threads?$/ : "1 thread (page not isolated)");
  const steps = await page.evaluateHandle(() => {
    const seen = new Set<number>();
    const progress = document.querySelector("progress") as HTMLProgressElement;
    new MutationObserver(() => seen.add(progress.value)).observe(progress, { attributes: true });
    return seen;
  });
  await drop(page, PHOTO);
  await expect(page.getByRole("status")).toContainText("512 × 512 to 1536 × 1536");
  expect(await steps.evaluate(({ size }) => size)).toBeGreaterThan(10);
  expect(await sharpness(page, "#enlarged")).toBeGreaterThan(1.05 * (await sharpness(page, "#bicubic")));

  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Save PNG").click()]);
  const png = readFileSync(await download.path());
  expect([download.suggestedFilename(), png.readUInt32BE(16), png.readUInt32BE(20)]).toEqual([
    "astronaut_3x.png",
    1536,
    1536,
  ]);
  expect(requests.filter((request) => !request.startsWith(`GET ${origin}/demo/`))).toEqual([]);
});

test("a dropped model is described and timed, and an upscaler replaces the default", async ({ page }) => {
  await drop(page, join(MODELS, "sum.onnx"));
  await expect(page.locator("#timed-on")).toContainText("random input of 1 × 3.");
  await expect(page.locator("#inputs li")).toHaveText(["afloat32 [batch, 3]", "bfloat32 [batch, 3]"]);
  await expect(page.locator("#operators li")).toHaveText(["Add1", "Mul1"]);
  await expect(page.locator("#load-time, #run-time")).toHaveText([/^[\d.]+ m?s$/, /^[\d.]+ m?s$/]);
  await expect(page.getByRole("status")).toContainText("with upscale3x.onnx");

  await drop(page, join(MODELS, "nearest2x.onnx"));
  await expect(page.getByRole("status")).toContainText(/to 448 × 308 .* with nearest2x.onnx/);
  await expect(page.locator("#model-role")).toHaveText("Enlarges photos 2 times");
});

test("bad files are explained, work can be stopped, and the page goes on", async ({ page }) => {
  const alert = page.getByRole("alert");
  await drop(page, { name: "cut.onnx", bytes: readFileSync(join(MODELS, "sum.onnx")).subarray(0, 50) });
  await expect(alert).toContainText("Cannot open cut.onnx: the file is truncated");
  await drop(page, { name: "noise.png", bytes: Buffer.from("no picture") });
  await expect(alert).toContainText("noise.png");
  await drop(page, join(MODELS, "unknown.onnx"));
  await expect(page.locator(".unsupported")).toContainText("example.Mystery");
  await expect(alert).toContainText("Mystery");

  await page.evaluate(() => {
    const stop = () => document.getElementById("stop")?.click();
    new MutationObserver(stop).observe(document.getElementById("tile-mark") as Node, { attributeFilter: ["style"] });
  });
  await drop(page, PHOTO);
  await expect(page.getByRole("status")).toContainText("Stopped");
  await expect(page.getByText("Save PNG")).toBeDisabled();
  await expect(alert).toBeHidden();
  await drop(page, join(MODELS, "identity_float.onnx"));
  await expect(page.locator("#model-role")).toHaveText("Not a super-resolution model");
});

test("the keyboard reaches everything, and a phone's screen holds it", async ({ page }) => {
  const chooser = page.waitForEvent("filechooser"); // Early, since listening takes a moment to begin.
  await page.setViewportSize({ width: 320, height: 640 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);
  const tabTo = async (id: string) => {
    await page.keyboard.press("Tab");
    await expect(page.locator(id)).toBeFocused();
  };
  await tabTo("#choose-photo");
  await tabTo("#zoom");
  await page.keyboard.press("Enter");
  await expect(page.locator("#zoom")).toHaveAttribute("aria-pressed", "true");
  await tabTo("#save");
  await tabTo("#viewport");
  await tabTo("#split");
  await page.keyboard.press("Home");
  await page.keyboard.press("ArrowRight");
  await expect(page.locator("#stage")).toHaveCSS("--split", "1%");
  await tabTo("#choose-model");
  await page.keyboard.press("Enter");
  await (await chooser).setFiles(join(MODELS, "sum.onnx"));
  await expect(page.locator("#model-name")).toHaveText("sum.onnx");
});
