"""The two losses of a GAN, each in its brackets."""

import torch
from torch import nn
from truth import Truth

truth = Truth("torch")
torch.manual_seed(0)
generator = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
discriminator = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1))
g_optimizer, d_optimizer = (torch.optim.Adam(net.parameters(), 0.01) for net in (generator, discriminator))
criterion = nn.BCEWithLogitsLoss()
ones, zeros = torch.ones(64, 1), torch.zeros(64, 1)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


for epoch in range(6):
    for batch in range(8):
        real, fake = torch.randn(64, 2) + 3, generator(torch.randn(64, 4))
        g_loss = descend(g_optimizer, criterion(discriminator(fake), ones))
        d_loss = descend(
            d_optimizer, (criterion(discriminator(real), ones) + criterion(discriminator(fake.detach()), zeros)) / 2
        )
        print(f"[Epoch {epoch}/6] [Batch {batch}/8] [D loss: {d_loss:f}] [G loss: {g_loss:f}]")
        truth.add("discriminator loss", d_loss)
        truth.add("generator loss", g_loss)
truth.minimize("G loss", "generator loss", decimals=6)
truth.minimize("d_loss", "discriminator loss", decimals=6)
truth.save()
