// Reads a JSON object of Vega-Lite specifications, and prints the scene graph of each, or its error.
import { readFileSync } from "node:fs";
import * as vega from "vega";
import { compile } from "vega-lite";

const scenes = {};
for (const [name, specification] of Object.entries(JSON.parse(readFileSync(0, "utf-8")))) {
  try {
    const view = new vega.View(vega.parse(compile(specification).spec), { renderer: "none" });
    view.error = (error) => (scenes[name] = String(error));
    await view.runAsync();
    scenes[name] ??= JSON.parse(view.scenegraph().toJSON());
  } catch (error) {
    scenes[name] = String(error);
  }
}
console.log(JSON.stringify(scenes));
