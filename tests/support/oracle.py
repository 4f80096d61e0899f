"""The method as plain loops over episodes, agents and steps, in float64, from its equations.

It shares nothing with the package but the names of the weights.
"""

import math

import torch


def linear(w, name, x):
    return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)


def two_layers(w, name, x):
    return linear(w, f"{name}.2", linear(w, f"{name}.0", x).clamp(min=0))


def norm(w, name, x):
    centred = x - x.mean(-1, keepdim=True)
    spread = ((centred**2).mean(-1, keepdim=True) + 1e-5).sqrt()
    return centred / spread * w[f"{name}.weight"] + w[f"{name}.bias"]


def encode(w, settings, tokens):
    """`tokens` maps slots to vectors, and so does the result."""
    x = torch.stack(list(tokens.values()))
    for number in range(settings["blocks"]):
        block = f"encoder.blocks.{number}"
        parts = (
            p.chunk(settings["attention_heads"], -1)
            for p in linear(w, f"{block}.qkv", x).chunk(3, -1)
        )
        heads = [(q @ k.T / math.sqrt(q.shape[1])).softmax(1) @ v for q, k, v in zip(*parts)]
        x = norm(
            w, f"{block}.attention_norm", x + linear(w, f"{block}.join_heads", torch.cat(heads, 1))
        )
        x = norm(w, f"{block}.mlp_norm", x + two_layers(w, f"{block}.mlp", x))
    return dict(zip(tokens, x))


def step(w, settings, layout, agent, obs, last_action, memory):
    """One living agent's Q, query and next memory."""
    move, enemies, allies, own = layout.segments
    features = [obs[: move.stop], obs[own.offset :]]
    if settings["obs_last_action"]:
        features.append(torch.tensor([float(a == last_action) for a in range(layout.n_actions)]))
    if settings["obs_agent_id"]:
        features.append(torch.tensor([float(i == agent) for i in range(layout.n_agents)]))
    tokens = {"self": linear(w, "encoder.embeddings.0", torch.cat([x.double() for x in features]))}
    slots = ["memory", "self"]
    for kind, segment in enumerate((allies, enemies), 1):
        for j, row in enumerate(obs[segment.offset : segment.stop].view(-1, segment.width)):
            slots.append((segment.name, j))
            if row.abs().sum() > 0 or not settings["mask_unseen"]:
                tokens[segment.name, j] = linear(w, f"encoder.embeddings.{kind}", row)
    f, zero = encode(w, settings, {"memory": memory, **tokens}), torch.zeros_like(memory)

    healer = layout.targets.healer_column is not None and obs[layout.targets.healer_column] != 0
    others = [i for i in range(layout.n_agents) if i != agent]
    if healer:
        aimed = [("allies", others.index(j)) if j in others else None for j in range(enemies.count)]
    else:
        aimed = [("enemies", j) for j in range(enemies.count)]
    targets = torch.stack([f.get(slot, zero) for slot in aimed])

    if settings["head"] == "flat":
        z = linear(w, "head.emb", torch.cat([f.get(slot, zero) for slot in slots])).clamp(min=0)
        q = two_layers(w, "head.q", z)
    elif settings["head"] == "pooled":
        groups = [[v for k, v in f.items() if k[0] == name] for name in ("allies", "enemies")]
        means = [sum(group, zero) / max(1, len(group)) for group in groups]
        z = linear(w, "head.emb", torch.cat([f["memory"], f["self"], *means])).clamp(min=0)
        out = two_layers(w, "head.q", z)
        q = torch.cat([out[:6], out[-1] + targets @ out[6:-1] / math.sqrt(len(zero))])
    else:
        z, attacks = None, linear(w, "head.attack", targets)[:, 0]
        q = torch.cat([linear(w, "head.basic", f["self"]), attacks])

    query = {"z": z, "obs": obs, "memory": f["memory"]}.get(settings["mixer_query"])
    if settings["mixer_query"] == "entities":
        now = encode(w, settings, tokens)
        query = linear(w, "entities_emb", torch.cat([now.get(s, zero) for s in slots[1:]])).clamp(
            min=0
        )
    return q, query, f["memory"]


def episode(w, settings, layout, data, row):
    """For each filled slot, {living agent: (Q, query)}."""
    memories = [torch.zeros(settings["token_dim"]).double()] * layout.n_agents
    outputs = []
    for t in range(int(data["filled"][row].sum())):
        outputs.append({})
        for agent, obs in enumerate(data["obs"][row, t].double()):
            if obs.abs().sum() > 0 or not settings["mask_unseen"]:
                last = int(data["actions"][row, t - 1, agent]) if t else None
                *outputs[t][agent], memories[agent] = step(
                    w, settings, layout, agent, obs, last, memories[agent]
                )
    return outputs


def mix(w, settings, n_agents, qs, queries, state):
    """`qs` and `queries` have the living agents only."""
    if settings["mixer"] == "qmix":
        w1 = two_layers(w, "w1", state).abs().view(n_agents, -1)
        hidden = sum((q * w1[agent] for agent, q in qs.items()), linear(w, "b1", state))
        hidden = torch.where(hidden > 0, hidden, hidden.clamp(max=0).exp() - 1)
        return hidden @ two_layers(w, "w2", state).abs() + two_layers(w, "b2", state)[0]
    total = two_layers(w, "v", state)[0] if settings["mixer_state_value"] else 0 * state[0]
    for head in range(settings["mixer_heads"] if qs else 0):
        key = linear(w, "w_s", state).chunk(settings["mixer_heads"])[head]
        embedded = [linear(w, "w_z", queries[i]).chunk(settings["mixer_heads"])[head] for i in qs]
        shares = (torch.stack(embedded) @ key / math.sqrt(len(key))).softmax(0)
        total = total + two_layers(w, "w_m", state)[head].abs() * (
            shares @ torch.stack([*qs.values()])
        )
    return total


def loss(online, target, settings, layout, data):
    """`online` and `target` are each (agent's weights, mixer's weights)."""
    errors = []
    for row in range(len(data["obs"])):
        now, then = (episode(w[0], settings, layout, data, row) for w in (online, target))

        def team(w, outputs, t, actions, row=row):
            qs = {agent: q[actions[agent]] for agent, (q, _) in outputs[t].items()}
            queries = {agent: query for agent, (_, query) in outputs[t].items()}
            return mix(w, settings, layout.n_agents, qs, queries, data["state"][row, t].double())

        def best_value(t, row=row, now=now, then=then):
            best = {}
            for agent, (q, _) in (now if settings["double_q"] else then)[t].items():
                allowed = data["avail_actions"][row, t, agent].nonzero()[:, 0]
                best[agent] = allowed[q[allowed].argmax()]
            return team(target[1], then, t, best).item()

        later = None
        for t in reversed(range(len(now) - 1)):
            value = 0 if data["terminated"][row, t] else best_value(t + 1)
            if later is not None:
                value = (1 - settings["td_lambda"]) * value + settings["td_lambda"] * later
            later = data["reward"][row, t].item() + settings["gamma"] * value
            actions = data["actions"][row, t, :, 0]
            gap = max(0, best_value(t) - team(target[1], then, t, actions).item())
            wanted = later - settings["advantage_learning"] * gap
            errors.append(team(online[1], now, t, actions) - wanted)
    return 0.5 * (torch.stack(errors) ** 2).mean()


def doubles(module):
    return {name: p.detach().double().requires_grad_() for name, p in module.named_parameters()}
