import { join } from "node:path";

export const WEB = join(import.meta.dirname, "..");
export const ROOT = join(WEB, "..");
export const DIST = join(WEB, "dist");
export const SITE = join(ROOT, "build/web/site");
export const MODELS = join(ROOT, "build/web/models");
export const PRETRAINED = join(ROOT, "build/web/pretrained");
export const SHIPPED = join(ROOT, "build/shipped");
export const WORKLOADS = process.env.TINDRA_WORKLOADS ?? join(ROOT, "build/workloads");
