"""`listening.py PORT FILE COMMAND...` runs the command beside a server on loopback, and saves its requests."""

import http.server
import json
import subprocess
import sys
import threading

heard = []


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        heard.append((self.command, self.path))
        self.send_response(200)
        self.end_headers()

    do_GET = do_POST = do_PUT = do_DELETE = do_CONNECT = answer


server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
status = subprocess.call(sys.argv[3:])
with open(sys.argv[2], "w") as file:
    json.dump(heard, file)
sys.exit(status)
