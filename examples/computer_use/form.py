"""The graphical program on the example's disk: a banner, a field and a button, each in a colour of its own.

The button paints the banner in a colour that follows from the text. Port 8000 tells what it has seen.
"""

import hashlib
import json
import threading
import tkinter
from http.server import BaseHTTPRequestHandler, HTTPServer

seen: list[list[object]] = []


class Report(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = json.dumps(seen).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    window = tkinter.Tk()
    window.geometry(f"{window.winfo_screenwidth()}x{window.winfo_screenheight()}+0+0")
    window.configure(background="white")
    banner = tkinter.Frame(window, background="#808080")
    field = tkinter.Entry(window, background="#ffffc0", font=("DejaVu Sans Mono", 14), insertofftime=0)

    def submit() -> None:
        seen.append(["submit", field.get()])
        banner.configure(background="#" + hashlib.sha256(field.get().encode()).hexdigest()[:6])

    button = tkinter.Button(
        window, text="Submit", background="#40c040", activebackground="#40c040", command=submit
    )
    banner.place(relwidth=1, height=80)
    field.place(x=40, y=140, relwidth=0.9, height=50)
    button.place(x=40, y=230, width=200, height=60)

    def note_mouse(kind: str, event: "tkinter.Event[tkinter.Misc]") -> None:
        seen.append([kind, event.num, event.x_root, event.y_root, int(event.state) & 5])

    field.bind("<Button-1>", lambda _: field.focus_force())  # There is no window manager to do that.
    field.bind("<Control-a>", lambda _: field.after_idle(field.selection_range, 0, "end"))
    window.bind("<ButtonPress>", lambda event: note_mouse("press", event))
    window.bind("<ButtonRelease>", lambda event: note_mouse("release", event))
    window.bind("<Double-ButtonPress-1>", lambda event: note_mouse("double", event))
    threading.Thread(target=HTTPServer(("", 8000), Report).serve_forever, daemon=True).start()
    window.mainloop()


if __name__ == "__main__":
    main()
