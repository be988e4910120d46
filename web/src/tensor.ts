import {
  ARRAY_CLASSES,
  type DataTypeMap as ArraysByType,
  type ElementType as TypeName,
  Float16Class,
  isElementType,
  isPacked,
  type NumericArray,
  type NumericType,
} from "./element-types.js";
import { requireArgument, requireCount } from "./errors.js";
import {
  type FromImageOptions,
  type ImageSource,
  imageToValues,
  toDataUrl,
  type ToImageOptions,
  valuesToImage,
} from "./images.js";

export interface TypedTensor<T extends TypeName> {
  readonly type: T;
  readonly dims: readonly number[];
  /** The number of elements. */
  readonly size: number;
  readonly data: ArraysByType[T];
  readonly location: "cpu" | "none";
  getData(): Promise<ArraysByType[T]>;
  /** Shares the data. */
  reshape(dims: readonly number[]): TypedTensor<T>;
  /** Lets go of the data. Tensors hold no memory of the engine's, so this is never required. */
  dispose(): void;
  toImageData(options?: ToImageOptions): ImageData;
  toDataURL(options?: ToImageOptions): string;
}

export type Tensor = TypedTensor<TypeName>;

export declare namespace Tensor {
  type Type = TypeName;
  type DataTypeMap = ArraysByType;
  type DataType = ArraysByType[TypeName];
}

type Dims = readonly number[];
type Values<T> = T extends "string" ? readonly string[] : readonly (number | bigint | boolean)[] | ArrayBufferView;

export interface TensorConstructor {
  /** A typed array is shared, not copied. Without `dims` the tensor has one axis. */
  new <T extends TypeName>(type: T, data: Values<T>, dims?: Dims): TypedTensor<T>;
  new (data: Float32Array, dims?: Dims): TypedTensor<"float32">;
  new (data: Float64Array, dims?: Dims): TypedTensor<"float64">;
  new (data: Int8Array, dims?: Dims): TypedTensor<"int8">;
  new (data: Int16Array, dims?: Dims): TypedTensor<"int16">;
  new (data: Int32Array, dims?: Dims): TypedTensor<"int32">;
  new (data: BigInt64Array, dims?: Dims): TypedTensor<"int64">;
  new (data: Uint8Array | Uint8ClampedArray, dims?: Dims): TypedTensor<"uint8">;
  new (data: Uint16Array, dims?: Dims): TypedTensor<"uint16">;
  new (data: Uint32Array, dims?: Dims): TypedTensor<"uint32">;
  new (data: BigUint64Array, dims?: Dims): TypedTensor<"uint64">;
  new (data: readonly string[], dims?: Dims): TypedTensor<"string">;
  new (data: readonly boolean[], dims?: Dims): TypedTensor<"bool">;
  new (data: Tensor.DataType, dims?: Dims): Tensor;
  fromImage(image: ImageSource, options?: FromImageOptions): Promise<TypedTensor<"float32"> | TypedTensor<"uint8">>;
}

/** Unlike instanceof, this holds for the arrays of another frame too. */
function classOf(data: unknown): string {
  return Object.prototype.toString.call(data).slice("[object ".length, -1);
}

function typeOfData(data: unknown): TypeName {
  if (Array.isArray(data)) {
    const first = typeof data[0];
    requireArgument(first === "string" || first === "boolean", "a tensor made from a plain array needs its type");
    return first === "string" ? "string" : "bool";
  }
  const name = classOf(data).replace("Clamped", "");
  const type = (Object.keys(ARRAY_CLASSES) as NumericType[]).find((each) => ARRAY_CLASSES[each].name === name);
  requireArgument(type !== undefined, `a tensor cannot be made from ${classOf(data)}`);
  return type;
}

function numericData(type: NumericType, data: unknown): NumericArray {
  const wanted = ARRAY_CLASSES[type];
  if (Array.isArray(data)) {
    requireArgument(
      !isPacked(type) && (type !== "float16" || Float16Class !== undefined),
      `${type} needs a ${wanted.name}`,
    );
    const convert = type === "int64" || type === "uint64" ? BigInt : Number;
    return (wanted as unknown as { from(values: unknown[], map: unknown): NumericArray }).from(data, convert);
  }
  const given = classOf(data);
  if (given === wanted.name) return data as NumericArray;
  const sameBits = { Uint8ClampedArray: "uint8", Uint16Array: "float16", Int8Array: "int4" }[given] === type;
  requireArgument(sameBits, `the data of a ${type} tensor must be a ${wanted.name}, not ${given}`);
  const { buffer, byteOffset, length } = data as NumericArray;
  return new wanted(buffer, byteOffset, length);
}

function stringData(data: unknown): string[] {
  const valid = Array.isArray(data) && data.every((each) => typeof each === "string");
  requireArgument(valid, "the data of a string tensor must be an array of strings");
  return data;
}

// npm installs a copy of the package for each alias, and a library makes tensors with one and tests them with another.
const BRAND = Symbol.for("tindra.Tensor");

class CpuTensor implements Tensor {
  readonly type: TypeName;
  readonly dims: Dims;
  readonly size: number;
  // Not a #private field, which the proxies of Vue and the like cannot reach.
  private cpuData: Tensor.DataType | undefined;

  constructor(...given: unknown[]) {
    const [type, values, dims] = (typeof given[0] === "string" ? given : [typeOfData(given[0]), ...given]) as [
      string,
      unknown,
      unknown,
    ];
    requireArgument(isElementType(type), `there is no tensor type '${type}'`);
    requireArgument(dims === undefined || Array.isArray(dims), "a tensor's dims must be an array of numbers");
    const data = type === "string" ? stringData(values) : numericData(type, values);
    this.type = type;
    this.dims = dims?.map((size: number, axis) => requireCount(size, `dims[${axis}]`)) ?? [data.length];
    this.size = this.dims.reduce((product, size) => product * size, 1);
    this.cpuData = data;
    const length = isPacked(type) ? Math.ceil(this.size / 2) : this.size;
    requireArgument(data.length === length, `dims [${this.dims.join(", ")}] need ${length} values, not ${data.length}`);
  }

  static [Symbol.hasInstance](value: unknown): boolean {
    if (this !== CpuTensor) return Function.prototype[Symbol.hasInstance].call(this, value); // A subclass.
    return typeof value === "object" && value !== null && BRAND in value;
  }

  get [BRAND](): true {
    return true;
  }

  static async fromImage(image: ImageSource, options: FromImageOptions = {}): Promise<Tensor> {
    const { data, dims } = await imageToValues(image, options);
    return new CpuTensor(data, dims);
  }

  get data(): Tensor.DataType {
    requireArgument(this.cpuData !== undefined, "the tensor has been disposed");
    return this.cpuData;
  }

  get location(): "cpu" | "none" {
    return this.cpuData ? "cpu" : "none";
  }

  getData(): Promise<Tensor.DataType> {
    return new Promise((resolve) => resolve(this.data));
  }

  reshape(dims: Dims): Tensor {
    return new CpuTensor(this.type, this.data, dims);
  }

  dispose(): void {
    this.cpuData = undefined;
  }

  toImageData(options: ToImageOptions = {}): ImageData {
    return valuesToImage(this.data, this.dims, options);
  }

  toDataURL(options?: ToImageOptions): string {
    return toDataUrl(this.toImageData(options));
  }
}

export const Tensor = CpuTensor as unknown as TensorConstructor;
