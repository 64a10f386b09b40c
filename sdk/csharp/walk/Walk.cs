// Joins a match of arena with a token from match.join, walks in a circle, and prints where it is.
using System;
using System.Threading;
using Tickmesh;

using var client = new Client(args[0]);
client.GameEvent += (uint tick, in GameEvent e) => Console.WriteLine($"event: {e.Kind}");
byte[] stick = { 50, 0, 2 }; // forward, sideways and turn
while (client.Update())
{
    client.Input(0, stick);
    foreach (var e in client.View)
    {
        if (e.State.IsAvatar && e.State.Owner == client.Status.Seat) Console.WriteLine($"at {e.X:F0}, {e.Y:F0}");
    }
    Thread.Sleep(16);
}
Console.WriteLine(client.Error?.Message);
return client.Error?.Code == Code.Ended ? 0 : 1;
