// `tickmesh dev` adds this to every page. It shows the project's problems, and reloads the page when it is out of date.
const served = Number(new URL(import.meta.url).searchParams.get("page"));
const box = Object.assign(document.createElement("pre"), { id: "tickmesh-problems", hidden: true });
box.style.cssText = `position: fixed; inset: auto 0 0; z-index: 9999; max-height: 45vh; overflow: auto; margin: 0;
  padding: 1em; background: #4a1212; color: white; font: 13px monospace; text-align: left; white-space: pre-wrap`;
document.body.append(box);

// It polls, because a stream for each tab would use up the browser's six connections to one server.
for (;;) {
  const status = await fetch("/.tickmesh/status")
    .then((reply) => reply.json())
    .catch(() => ({ page: served, problems: "tickmesh dev has stopped." }));
  if (status.page !== served) break;
  if (box.textContent !== status.problems) box.textContent = status.problems;
  box.hidden = !status.problems;
  await new Promise((resolve) => setTimeout(resolve, 300));
}
location.reload();
