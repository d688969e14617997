// The pad's face. It sends the strokes to widget.py, and lays out the panels that come back.

// Children are appended as nodes or as text, never as HTML, so a label stays what was typed.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function bar([name, probability]) {
  const percent = `${Math.round(100 * probability)}%`;
  const row = make("div", { className: "bar", title: name }, make("span", {}, name), make("span", {}, percent));
  row.style.setProperty("--filled", percent);
  return row;
}

function render({ model, el }) {
  const { drawing, pen, slider, teaches } = model.get("setup");
  const view = String(Math.random()); // One pad may be shown twice, and each view gets all the replies.
  let strokes = drawing.slice();

  const canvas = make("canvas", { width: 480, height: 480, ariaLabel: "A pad to draw on" });
  const share = make("input", { type: "range", min: 0, max: 2, step: 0.05, value: 0 });
  const percent = make("output", {}, "0%");
  const name = make("input", { type: "text", placeholder: "its name", ariaLabel: "The symbol's name", dir: "auto" });
  const status = make("p", { className: "status", role: "status" });
  const button = (text, onclick) => make("button", { type: "button", onclick }, text);
  const controls = make("div", { className: "controls" }, canvas, button("Clear", () => redraw([])));
  const panels = make("div", { className: "panels" });
  if (slider) controls.append(make("label", {}, `${slider}: `, percent, share));
  if (teaches) controls.append(button("Undo", () => ask({ undo: true })), name, button("Teach", teach));
  controls.append(status);
  el.append(make("div", { className: "bsnn-pad" }, controls, panels));

  // One request is under way at a time. Meanwhile commands queue up, and of the drawings only the latest is kept.
  const commands = [];
  let underWay = null;
  let changed = false;
  let complaint = ""; // It stays on show until the reader's next move.
  let impatience;

  function ask(command, drawn = strokes) {
    if (command) commands.push({ strokes: drawn, controls: command });
    changed = true;
    complaint = "";
    if (!underWay) sendNext();
  }

  function sendNext() {
    const latest = { strokes, controls: slider ? { share: share.valueAsNumber } : {} };
    underWay = commands.shift() ?? (changed ? latest : null);
    panels.ariaBusy = String(Boolean(underWay));
    if (!underWay) return;
    if (underWay === latest) changed = false;
    else status.textContent = "Learning…";
    impatience = setTimeout(() => (status.textContent = "Waiting for the kernel, which is busy or has stopped."), 4000);
    model.send({ view, ...underWay });
  }

  function receive(reply) {
    if (reply.view !== view) return;
    clearTimeout(impatience);
    status.textContent = complaint = reply.error ?? complaint;
    if (reply.panels) panels.replaceChildren(...reply.panels.map(panel));
    // A refused lesson keeps its drawing.
    else if ("teach" in underWay.controls && !strokes.length) paint((strokes = underWay.strokes));
    sendNext();
  }

  function panel({ title, note, picture, bars, label }) {
    const figure = make("figure", {}, make("strong", { dir: "auto" }, title));
    if (picture) figure.append(make("img", { src: picture, alt: title }));
    figure.append(...bars.map(bar), make("figcaption", {}, note));
    if (label !== null) figure.append(button("Forget", () => ask({ forget: label })));
    return figure;
  }

  function teach() {
    const drawn = strokes;
    paint((strokes = []));
    ask({ teach: name.value }, drawn);
  }

  function paint() {
    const context = canvas.getContext("2d");
    context.setTransform(canvas.width, 0, 0, canvas.height, 0, 0);
    context.clearRect(0, 0, 1, 1);
    Object.assign(context, { lineWidth: pen, lineCap: "round", lineJoin: "round" });
    for (const stroke of strokes) {
      context.beginPath();
      context.moveTo(stroke[0][0] - 1e-4, stroke[0][1]); // A line of no length would leave no dot.
      for (const [x, y] of stroke) context.lineTo(x, y);
      context.stroke();
    }
  }

  function redraw(drawn) {
    paint((strokes = drawn));
    ask();
  }

  let pointer = null; // A second finger, or a palm, is no pen.
  let untouched = true; // The first stroke replaces the example.
  function place(event) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((at) => Math.min(Math.max(at, 0), 1));
  }
  canvas.onpointerdown = (event) => {
    if (event.button !== 0 || pointer !== null) return;
    canvas.setPointerCapture((pointer = event.pointerId));
    redraw([...(untouched ? [] : strokes), [place(event)]]);
    untouched = false;
  };
  canvas.onpointermove = (event) => {
    if (event.pointerId !== pointer || !strokes.length) return;
    redraw([...strokes.slice(0, -1), [...strokes.at(-1), place(event)]]);
  };
  canvas.onlostpointercapture = (event) => {
    if (event.pointerId === pointer) pointer = null;
  };
  share.oninput = () => {
    percent.textContent = `${Math.round(100 * share.valueAsNumber)}%`;
    ask();
  };
  name.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) teach();
  };

  model.on("msg:custom", receive);
  redraw(strokes);
  return () => model.off("msg:custom", receive);
}

export default { render };
