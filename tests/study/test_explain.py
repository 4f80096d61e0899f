import json
import os
import shutil

import numpy as np
import pytest
import torch

from tests.support import builders, oracle
from tests.support.processes import needs, unsr
from unsr_plugin.study import explain


def test_the_numbers_are_the_models_own():
    layout, data = builders.layout(), builders.batch(lengths=(4,), seed=2)
    data["obs"][0, 2:, 1] = 0
    learner = builders.learner(attention_backend="dense")
    episode = {key: column[0] for key, column in data.items()}
    steps = explain.replay(learner.agent, learner.mixer, episode)
    w, mixer = oracle.doubles(learner.agent), oracle.doubles(learner.mixer.network)
    for t, (step, living) in enumerate(
        zip(steps, oracle.episode(w, learner.config, layout, data, 0))
    ):
        assert np.flatnonzero(step["alive"]).tolist() == list(living)
        qs = {i: q[step["actions"][i]].detach().requires_grad_() for i, (q, _) in living.items()}
        queries = {i: query for i, (_, query) in living.items()}
        total = oracle.mix(mixer, learner.config, 3, qs, queries, data["state"][0, t].double())
        slopes = torch.stack(torch.autograd.grad(total, list(qs.values())))
        np.testing.assert_allclose(
            np.array(step["credit"])[0, list(living)], slopes / slopes.sum(), atol=1e-4
        )
        for agent, (q, _) in living.items():
            np.testing.assert_allclose(step["q"][agent], q.detach(), atol=1e-4)
        np.testing.assert_allclose(np.sum(step["credit"], 1), 1, atol=1e-3)

    # The first block's first head, for agent 0 at the first step, from the self token.
    obs, (move, enemies, allies, own) = data["obs"][0, 0, 0].double(), layout.segments
    features = torch.cat([obs[: move.stop], obs[own.offset :], torch.zeros(10), torch.eye(3)[0]])
    tokens, seen = (
        [torch.zeros(32).double(), oracle.linear(w, "encoder.embeddings.0", features)],
        [True, True],
    )
    for kind, segment in enumerate((allies, enemies), 1):
        for row in obs[segment.offset : segment.stop].view(-1, segment.width):
            tokens.append(oracle.linear(w, f"encoder.embeddings.{kind}", row))
            seen.append(bool(row.any()))
    qkv = oracle.linear(w, "encoder.blocks.0.qkv", torch.stack(tokens)).detach()
    scores = (qkv[:, 32:48] @ qkv[1, :16] / 4).exp() * torch.tensor(seen)
    assert steps[0]["visible"][0] == seen
    np.testing.assert_allclose(steps[0]["attention"][0][0][0][1], scores / scores.sum(), atol=1e-4)


@needs("playwright")
@pytest.mark.parametrize(
    ("config", "env"), [("rnn_qmix", "cue"), pytest.param("unsr", "smax", marks=needs("jaxmarl"))]
)
def test_the_page_plays_in_a_browser(standalone, config, env):
    from playwright.sync_api import expect, sync_playwright

    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    name, path = "<!--<script>alert(1)<\\script>", standalone.folder / "page.html"
    record = standalone.run("t_max=1", "seed=1", f"name={name}", config=config, env_config=env)
    unsr("explain", record.facts["checkpoints"], "--out", path)
    with sync_playwright() as playwright:
        page, faults = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
            [],
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda request: request.url.startswith("file:") or faults.append(request.url)
        )
        page.goto(path.as_uri())
        steps = json.loads(page.text_content("#data"))["steps"]
        assert page.text_content("#title").startswith(name)
        assert page.is_visible("#field") == page.is_visible("#attention") == (env == "smax")
        page.fill("#time", "2")
        page.select_option("#agent", "1")
        shown = [float(text) for text in page.locator("#q output").all_text_contents()]
        assert shown == pytest.approx(
            np.compress(steps[2]["available"][1], steps[2]["q"][1]), abs=1e-3
        )
        if env == "smax":
            shown = [float(text) for text in page.locator("#attention output").all_text_contents()]
            means = np.mean(steps[2]["attention"][1][-1], 0)[1]
            assert shown == pytest.approx(np.compress(steps[2]["visible"][1], means), abs=1e-3)
            assert page.locator("#credit figure").count() == 5
        page.click("#play")
        expect(page.locator("#clock")).not_to_contain_text("step 3 ")
        expect(page.locator("#play")).to_have_text("Play", timeout=40_000)
        assert page.input_value("#time") == str(len(steps) - 1)
        assert not faults
