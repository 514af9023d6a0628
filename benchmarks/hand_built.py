"""The peer: the service that a lab would build by hand. `python -m benchmarks.hand_built FOLDER PORT`.

watchdog, numpy.loadtxt, stock prediction, one durable SQLite commit, and paho at QoS 1.
"""

import json
import pickle
import sqlite3
import sys
import threading
from pathlib import Path

import numpy as np
import paho.mqtt.client as mqtt
from watchdog.events import FileClosedEvent, FileSystemEventHandler
from watchdog.observers import Observer


class Handler(FileSystemEventHandler):
    def __init__(self, folder, port):
        self.pipeline, self.t2, self.q = pickle.loads((folder / "stock.pickle").read_bytes())
        self.db = sqlite3.connect(folder / "results.sqlite", check_same_thread=False)
        self.db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE IF NOT EXISTS results (source, spectrum, document)"
        )
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        self.lock = threading.Lock()

    def on_closed(self, event):
        with self.lock:
            y = np.loadtxt(event.src_path, delimiter=",")[None, :, 1]
            document = json.dumps(
                {
                    "source": Path(event.src_path).name,
                    "value": float(np.ravel(self.pipeline.predict(y))[0]),
                    "t2": float(self.t2.predict_residuals(y)[0]),
                    "q": float(self.q.predict_residuals(y)[0]),
                }
            )
            with self.db:
                self.db.execute("INSERT INTO results VALUES (?, ?, ?)", [event.src_path, y.tobytes(), document])
            self.client.publish("spectrod/lab1/ftir/result", document, qos=1)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    handler, observer = Handler(folder, int(sys.argv[2])), Observer()
    observer.schedule(handler, str(folder / "exports"))
    observer.start()
    for path in sorted((folder / "exports").iterdir()):
        handler.on_closed(FileClosedEvent(str(path)))
    observer.join()
