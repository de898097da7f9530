// The learning curve.

import { $, get, say, set } from "./link.js";

const RECENT = 10;
const LEFT = 46, RIGHT = 548, TOP = 10, BOTTOM = 128;

let shown = 0;

export async function showCurve(state) {
  $("learning").hidden = !(state.curve_rows || state.blind || state.verb === "train");
  $("plots").hidden = !state.curve_rows;
  const why = state.blind ? "This evaluation is blind: results come at its end." : "No episodes yet.";
  say("no-curve", state.curve_rows ? "" : why);
  if (state.curve_rows === shown) return;
  const { rows } = await (await get("curve")).json();
  shown = rows.length;
  const last = rows.findLast((row) => row.kind === "train");
  say("totals", last ? `episode ${last.episode}, after ${Math.round(last.robot_seconds)} s of robot time` : "");
  plot("success", rows, (value) => `${Math.round(100 * value)}%`, [0, 1]);
  plot("return", rows, (value) => String(Number(value.toPrecision(3))));
}

function plot(field, all, label, range) {
  const svg = $(field);
  svg.replaceChildren();
  const rows = all.filter((row) => row[field] !== null && Number.isFinite(Number(row[field])));
  if (!rows.length) return;
  const values = rows.map((row) => Number(row[field]));
  let [low, high] = range ?? [Math.min(...values), Math.max(...values)];
  if (low === high) [low, high] = [low - 1, high + 1];
  const step = Math.ceil(Math.max(...rows.map((row) => row.episode), 1) / 5);
  const x = (episode) => LEFT + ((RIGHT - LEFT) * episode) / (5 * step);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low);
  const add = (tag, attributes, text = "") => {
    const element = document.createElementNS(svg.namespaceURI, tag);
    svg.appendChild(set(element, attributes)).textContent = text;
  };
  for (const value of [low, (low + high) / 2, high]) {
    add("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) });
    add("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, label(value));
  }
  for (let tick = 0; tick <= 5; tick++) {
    add("text", { x: x(tick * step), y: BOTTOM + 17, "text-anchor": "middle" }, tick * step || "episode");
  }
  for (const [kind, count, r] of [["train", RECENT, 2], ["evaluation", 1, 4]]) {
    const own = rows.filter((row) => row.kind === kind);
    const points = own.map((row, index) => {
      add("circle", { class: kind, cx: x(row.episode), cy: y(row[field]), r });
      const recent = own.slice(Math.max(index + 1 - count, 0), index + 1);
      return [x(row.episode), y(recent.reduce((sum, one) => sum + one[field], 0) / recent.length)];
    });
    add("polyline", { class: kind, points: points.join(" ") });
  }
}
