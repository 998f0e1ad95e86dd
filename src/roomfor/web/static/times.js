// The server speaks UTC. Readers see, and type, times in their own zone.
const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const day = (date) => date.toLocaleDateString([], DAY);
export const clock = (date, withSeconds) =>
  date.toLocaleTimeString([], withSeconds ? { ...CLOCK, second: "2-digit" } : CLOCK);

export function duration(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}

export function inReadersZone(page) {
  for (const time of page.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.textContent = `${day(date)} ${clock(date, /\d:\d\d:\d/.test(time.textContent))}`;
  }
}

// The server would take a time without a zone for one in its own.
export function askInReadersZone() {
  document.addEventListener("formdata", ({ formData }) => {
    for (const name of ["at", "since", "until"]) {
      const moment = typedMoment((formData.get(name) ?? "").trim());
      if (moment && !isNaN(moment)) formData.set(name, moment.toISOString());
    }
  }, true);
}

function typedMoment(typed) {
  const [, date, time] = typed.match(/^(\d{4}-\d\d-\d\d)?[ T]?((?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?)?$/) ?? [];
  if (!date && !time) return null;
  const [hours, minutes, seconds = 0] = (time ?? "0:0").split(":").map(Number);
  const moment = date ? new Date(`${date}T00:00`) : new Date();
  if (date && moment.getDate() !== Number(date.slice(8))) return null; // such as February 30, which the server refuses
  moment.setHours(hours, minutes, seconds, 0);
  if (!date && moment > new Date()) moment.setDate(moment.getDate() - 1);
  return moment;
}
