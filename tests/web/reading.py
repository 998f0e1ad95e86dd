"""Reading a page without a browser."""

import html
import re


class Html(str):
    @property
    def words(self):
        return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", self.partition('<div id="content">')[2])).split())

    def links(self, text):
        found = re.findall(r'<a [^>]*?href="([^"#]*)[^>]*>(.*?)</a>', self, re.DOTALL)
        return [
            html.unescape(href) for href, inside in found if re.search(text, re.sub(r"<[^>]+>", "", inside).strip())
        ]


def visit(server, address, status=200):
    reply = server.client.get(address)
    assert reply.status_code == status, reply.text
    return Html(reply.text)
