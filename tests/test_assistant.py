import asyncio

from mcp import Client, StdioServerParameters

from tests.support import ROOMFOR, roomfor_json
from tests.web.conftest import CLUSTER


def test_the_sdks_client_gets_the_commands_answers_and_only_tools_that_read():
    async def talk():
        async with Client(StdioServerParameters(command=ROOMFOR, args=["mcp", "--file", str(CLUSTER)])) as client:
            calls = [("why", {"who": "train"}), ("fit", {"resources": {"GPU": 4}}), ("why", {"who": "trian"})]
            return (await client.list_tools()).tools, [await client.call_tool(*call) for call in calls]

    tools, (why, fit, misspelt) = asyncio.run(talk())
    assert {tool.name for tool in tools} == {"status", "why", "fit", "queues", "jobs", "plan", "cost"}
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert why.structured_content == roomfor_json("why", "train", "--file", CLUSTER)
    assert fit.structured_content == roomfor_json("fit", "GPU=4", "--file", CLUSTER)
    assert misspelt.is_error and "Did you mean 'train'" in misspelt.content[0].text
