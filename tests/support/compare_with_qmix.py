"""With PyMARL2's `src` on the path, prints how far `rnn_qmix` is from its agent and mixer."""

from types import SimpleNamespace

import torch
from modules.agents.n_rnn_agent import NRNNAgent
from modules.mixers.nmix import Mixer

from tests.support import builders

learner, data, layout = builders.learner("rnn_qmix"), builders.batch(), builders.layout()
args = SimpleNamespace(**learner.config, n_agents=3, n_actions=10, state_shape=layout.state_size)
agent, mixer = NRNNAgent(layout.obs_size + 10 + 3, args), Mixer(args)
for theirs, ours in ((agent, learner.agent), (mixer, learner.mixer)):
    torch.nn.utils.vector_to_parameters(builders.weights(ours), theirs.parameters())

output, active = builders.unroll(learner.agent, data)
output.query = None
q_tot = learner.mixer(
    output, data["actions"][..., 0].transpose(0, 1), data["state"].transpose(0, 1), active
)
hidden, last, gaps = torch.zeros(4, 3, 64), torch.zeros(4, 3, 10), []
for t in range(len(active)):
    q, hidden = agent(
        torch.cat([data["obs"][:, t], last, torch.eye(3).expand(4, 3, 3)], -1), hidden
    )
    last = torch.eye(10)[data["actions"][:, t, :, 0]]
    total = mixer((q * last).sum(-1)[:, None], data["state"][:, t, None])[:, 0, 0]
    filled = data["filled"][:, t, 0].bool()
    gaps += [(q - output.q[t])[filled].abs().max(), (total - q_tot[t])[filled].abs().max()]
print(max(gaps).item())
