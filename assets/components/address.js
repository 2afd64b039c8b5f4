// Names the study in the address. Doing that from Python would add a step to the Back button.
export default function address({ data }) {
  const url = new URL(location.href);
  if (url.searchParams.has("study")) return;
  url.searchParams.set("study", data.study);
  history.replaceState(history.state, "", url);
}
