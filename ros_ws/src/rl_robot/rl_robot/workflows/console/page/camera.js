// The live picture, where to put the object, and selecting it by a click or a box.

import { $, get, say, set, sleep } from "./link.js";

const PERIOD_MS = 100;
const CLICK_PX = 6; // on the screen: a shorter drag is a click

const canvas = $("picture"), marks = $("marks");
let pictured = false, selecting = false, start = null;

export function showCamera(state) {
  const [cx = 0, cy = 0, r = 0] = state.place_at;
  set($("place"), { cx, cy, r });
  selecting = pictured && state.choices.includes("select");
  marks.classList.toggle("selecting", selecting);
  say("caption", [
    !pictured ? "Waiting for the camera." : state.camera_heard ? "" : "This picture is not live.",
    selecting ? "Click the object, or drag a box around it." : "",
    r ? "Put the object in the circle." : "",
  ].join(" ").trim());
}

export async function watchCamera(select) {
  marks.onpointerdown = (event) => {
    if (!selecting || event.button !== 0) return;
    start = event;
    marks.setPointerCapture(event.pointerId);
  };
  marks.onpointermove = (event) => start && outline(region(start, event));
  marks.onpointerup = marks.onpointercancel = (event) => {
    if (start && event.type === "pointerup") select(region(start, event));
    start = null;
    outline([]);
  };
  for (;;) await Promise.all([sleep(PERIOD_MS), document.hidden || draw().catch(() => {})]);
}

async function draw() {
  const jpeg = await (await get("picture")).blob();
  if (!jpeg.size) return;
  const image = await createImageBitmap(jpeg);
  const { width, height } = image;
  if (canvas.width !== width || canvas.height !== height) {
    set(canvas, { width, height });
    set(marks, { viewBox: `0 0 ${width} ${height}` });
  }
  canvas.getContext("2d").drawImage(image, 0, 0);
  image.close();
  pictured = true;
}

function pixel(event) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const scaled = (share, size) => Math.min(Math.max(Math.floor(share * size), 0), size - 1);
  return [
    scaled((event.clientX - left) / width, canvas.width),
    scaled((event.clientY - top) / height, canvas.height),
  ];
}

function region(from, to) {
  const [x, y] = pixel(from), [u, v] = pixel(to);
  if (Math.hypot(to.clientX - from.clientX, to.clientY - from.clientY) < CLICK_PX) return [x, y];
  return [Math.min(x, u), Math.min(y, v), Math.abs(u - x), Math.abs(v - y)];
}

function outline([x = 0, y = 0, width = 0, height = 0]) {
  set($("box"), { x, y, width, height });
}
