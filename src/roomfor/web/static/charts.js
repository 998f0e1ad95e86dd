// What a chart needs from the browser: ticks at round times of the reader's zone, and the value under the pointer.
import { clock, day } from "./times.js";

const MINUTE = 60, HOUR = 3600, DAY = 86400;
const TICK_SECONDS = [1, 5, 15, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR,
  3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY, 30 * DAY, 90 * DAY, 365 * DAY];
const TICK_PIXELS = 80;
let pointer = null;

const spanOf = (chart) => [Number(chart.dataset.since), Number(chart.dataset.until)];

function* ticks(since, until, most) {
  const step = TICK_SECONDS.find((each) => (until - since) / each <= most) ?? TICK_SECONDS.at(-1);
  const date = new Date(since * 1000);
  date.setHours(0, 0, 0, 0);
  // Steps are taken on the reader's clock, so that they stay round across a change to summer time.
  for (; date <= until * 1000; date.setSeconds(date.getSeconds() + step)) {
    const isMidnight = date.getHours() + date.getMinutes() + date.getSeconds() === 0;
    if (date >= since * 1000) yield [date / 1000, isMidnight ? day(date) : clock(date, step < MINUTE)];
  }
}

export function drawTimeAxes() {
  for (const chart of document.querySelectorAll(".chart")) {
    const [since, until] = spanOf(chart);
    const axis = chart.querySelector(".times");
    const labels = [...ticks(since, until, Math.max(axis.clientWidth / TICK_PIXELS, 2))].map(([at, text]) => {
      const label = Object.assign(document.createElement("span"), { className: "tick", textContent: text });
      const share = (at - since) / (until - since);
      const isAtTheEnd = (1 - share) * axis.clientWidth < TICK_PIXELS / 3;
      label.style.left = `${100 * share}%`;
      label.style.setProperty("--anchor", isAtTheEnd ? "100%" : "50%");
      return label;
    });
    if (labels.length) axis.replaceChildren(...labels);
  }
}

export function showReadOut() {
  document.querySelector(".read-out")?.remove();
  const plot = pointer && document.elementFromPoint(...pointer)?.closest(".plot");
  if (!plot) return;
  const chart = plot.closest(".chart");
  const [since, until] = spanOf(chart);
  const box = plot.getBoundingClientRect();
  const share = (pointer[0] - box.left) / box.width;
  const at = since + share * (until - since);
  const slack = (until - since) / box.width;
  const step = JSON.parse(chart.dataset.steps).find(([from, to]) => from - slack <= at && at <= to + slack);
  const date = new Date(at * 1000);
  const words = `${day(date)} ${clock(date, until - since < HOUR)}\n${step ? step[2] : "not observed"}`;
  const line = Object.assign(document.createElement("div"), { className: "read-out" });
  const label = line.appendChild(Object.assign(document.createElement("span"), { textContent: words }));
  line.style.left = `${100 * share}%`;
  label.style.transform = `translateX(${-100 * share}%)`;
  plot.append(line);
}

for (const kind of ["pointermove", "pointerdown"]) {
  document.addEventListener(kind, (event) => {
    pointer = [event.clientX, event.clientY];
    showReadOut();
  });
}
addEventListener("resize", drawTimeAxes);
