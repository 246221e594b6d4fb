// A Module that only routes names. One Map holds every name with its home, so none has two.

class KeyError extends Error {
  name = "KeyError";
}

export class Tensor {
  constructor({ dtype, shape, words, parameter = false }) {
    Object.assign(this, { dtype, shape, words, parameter });
  }
}

export class Module {
  names = new Map();

  put(name, home, value) {
    if (this.names.get(name)?.home !== home) this.names.delete(name); // it goes to the end
    this.names.set(name, { home, value });
  }

  assign(name, value) {
    const fitsBuffer = value === null || value instanceof Tensor;
    if (value?.parameter) this.put(name, "parameters", value);
    else if (value instanceof Module) this.put(name, "modules", value);
    else if (fitsBuffer && this.names.get(name)?.home === "buffers") this.put(name, "buffers", value);
    else this.put(name, "attributes", value);
  }

  register(name, home, value) {
    const fits = {
      parameters: value?.parameter,
      buffers: value instanceof Tensor,
      modules: value instanceof Module,
    };
    if (typeof name !== "string" || !(value === null || fits[home])) throw new TypeError("wrong kind");
    const isTaken = ["forward", "half", "type"].includes(name) || (this.names.get(name)?.home ?? home) !== home;
    if (isTaken || name === "" || name.includes(".")) throw new KeyError(`cannot register ${name}`);
    this.put(name, home, value);
  }

  get(name) {
    if (!this.names.has(name)) throw new ReferenceError(`no attribute ${name}`);
    return this.names.get(name).value;
  }

  remove(name) {
    this.get(name);
    this.names.delete(name);
  }
}
