// The way from a job's, node's or queue's page back to the list that led to it, with its filters and its place.
const KEY = "list";

export function offerTheWayBack() {
  const query = new URLSearchParams(location.search);
  const isOfOneThing = location.pathname !== "/nodes" && ["job", "name", "who"].some((name) => query.get(name));
  const list = JSON.parse(sessionStorage.getItem(KEY));
  if (!isOfOneThing) {
    if (list?.isReturning && list.address === location.pathname + location.search) scrollTo(0, list.place);
    const remember = () => ({ address: location.pathname + location.search, place: scrollY });
    addEventListener("pagehide", () => sessionStorage.setItem(KEY, JSON.stringify(remember())));
  } else if (list) {
    const back = document.getElementById("back");
    back.hidden = false;
    back.firstElementChild.href = list.address;
    back.firstElementChild.onclick = () => sessionStorage.setItem(KEY, JSON.stringify({ ...list, isReturning: true }));
  }
}
