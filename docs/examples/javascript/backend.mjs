// A backend for `nnspec check --exec "node backend.mjs"`. docs/protocol.md describes the messages.

import { createInterface } from "node:readline";
import { FORMATS, cast } from "./casts.mjs";
import * as encodings from "./encodings.mjs";
import { Module, Tensor } from "./modules.mjs";

const ERROR_KINDS = {
  RangeError: "ValueError",
  ReferenceError: "AttributeError",
};
const HOMES = {
  register_parameter: "parameters",
  register_buffer: "buffers",
  add_module: "modules",
  register_module: "modules",
};

let handles, ids;
const operand = (value) => (typeof value === "string" ? handles[value] : value);

const OPERATIONS = {
  cast: (op) => op.words.map((word) => cast(BigInt(word), op)),
  tag: (op) => encodings.tag(op.scalar),
  read_tag(op) {
    if (!encodings.isTag(op.text)) throw new RangeError("no such tag");
    return op.text;
  },
  encode: (op) => encodings.encode(op.scalar, op.words.map(BigInt)),
  decode: (op) => encodings.decode(op.scalar, encodings.parse(op.json)),
  checked_word: (op) => encodings.checkedWord(op.width, encodings.parse(op.json)),
  new_module: () => new Module(),
  new_tensor: (op) => new Tensor(op),
  set_attr: (op) => handles[op.module].assign(op.name, operand(op.value)),
  get_attr: (op) => handles[op.module].get(op.name),
  del_attr: (op) => handles[op.module].remove(op.name),
  register: (op) => handles[op.module].register(op.name, HOMES[op.method], operand(op.value)),
};
const FEATURES = ["rounding", "identity", "parameter-class", "empty-slots", "cycles"];

// A value as JSON. The facts of each object that it reaches go into `objects`.
function show(value, objects) {
  if (Array.isArray(value)) return value.map((item) => show(item, objects));
  if (typeof value === "bigint") return `0x${value.toString(16)}`;
  if (!(value instanceof Object)) return value ?? null;
  if (!ids.has(value)) ids.set(value, String(ids.size));
  const id = ids.get(value);
  if (value instanceof Tensor) objects[id] = { type: "tensor", device: "cpu", ...value };
  if (!(id in objects)) {
    const facts = { type: "module", parameters: [], buffers: [], modules: [], reads: {}, training: true };
    objects[id] = facts; // before its members, which may lead back here
    for (const [name, { home, value: member }] of value.names) {
      facts[home]?.push([name, show(member, objects)]);
      facts.reads[name] = show(value.get(name), objects);
    }
  }
  return { id };
}

function answer({ format, begin, op }) {
  if (format) {
    const capabilities = [...[OPERATIONS, HOMES, FORMATS].flatMap(Object.keys), ...FEATURES];
    return { format, version: 1, name: `JavaScript example, Node ${process.versions.node}`, capabilities };
  }
  if (begin) [handles, ids] = [{}, new Map()];
  const report = { objects: {}, handles: {} };
  try {
    const result = OPERATIONS[op.op](op);
    if (op.into) handles[op.into] = result;
    report.result = show(result, report.objects);
  } catch (error) {
    Object.assign(report, { error: ERROR_KINDS[error.name] ?? error.name, message: error.message });
  }
  for (const [name, value] of Object.entries(handles)) report.handles[name] = show(value, report.objects);
  return report;
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  console.log(JSON.stringify({ id: request.id, ...answer(request) }));
}
