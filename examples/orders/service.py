"""A small shop. Its one token opens every customer's orders, which is why no sandbox gets it."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

ORDERS = {
    "/customers/c-1/orders/17": {"item": "teapot", "cents": 2400, "arrived": "broken"},
    "/customers/c-2/orders/18": {"item": "kettle", "cents": 5100, "arrived": "whole"},
}
REFUNDS: dict[str, object] = {}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.has_token():
            found = ORDERS.get(self.path) or REFUNDS.get(self.path)
            self.reply(200 if found else 404, found)

    def do_POST(self) -> None:
        if not self.has_token():
            return
        order = self.path.removesuffix("/refunds")
        if order not in ORDERS:
            return self.reply(404, None)
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        refund = {"number": len(REFUNDS) + 1, "order": order, "cents": asked["cents"]}
        REFUNDS["/refunds/" + self.headers["Idempotency-Key"]] = refund
        print("the shop has made", refund, flush=True)
        # The first reply is lost, as one now and then is.
        if len(REFUNDS) > 1:
            self.reply(201, refund)

    def has_token(self) -> bool:
        has = self.headers["Authorization"] == "Bearer " + os.environ["SHOP_TOKEN"]
        if not has:
            self.reply(401, None)
        return has

    def reply(self, status: int, body: object) -> None:
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


with HTTPServer(("127.0.0.1", 8765), Shop) as server:
    print("the shop is open", flush=True)
    server.serve_forever()
