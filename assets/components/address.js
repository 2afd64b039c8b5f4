// Names the study in the address. Doing that from Python would add a step to the Back button.
let latestRun = 0;

export default function address({ data }) {
  // While Streamlit loads a script, its calls to it pile up, and then come in any order.
  if (data.run < latestRun) return;
  latestRun = data.run;
  const url = new URL(location.href);
  if (url.searchParams.get("study") === data.study) return;
  url.searchParams.set("study", data.study);
  history.replaceState(history.state, "", url);
}
