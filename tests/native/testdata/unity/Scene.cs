// Drives TickmeshView as Unity would, and prints what Walk.cs prints.
using System;
using System.Reflection;
using System.Threading;
using Tickmesh;
using UnityEngine;

var prefab = new GameObject { name = "player" };
GameObject.Destroy(prefab);
var view = new TickmeshView { Prefabs = new[] { null!, prefab } };
void Send(string message) => view.GetType().GetMethod(message, BindingFlags.Instance | BindingFlags.NonPublic)!.Invoke(view, null);

var client = view.Connect(args[0]);
// The first handler disposes of the client, and the second must still be able to read the event.
client.GameEvent += (uint tick, in GameEvent e) => { if (e.Kind == "ended") Send("OnDisable"); };
client.GameEvent += (uint tick, in GameEvent e) => Console.WriteLine($"event: {e.Kind}");
while (view.Client is { Error: null })
{
    client.Input(0, new byte[] { 50, 0, 2 });
    Send("Update");
    var newest = GameObject.Alive.FindLast(o => o.name == "player" && o.transform.parent == view.transform);
    if (newest != null) Console.WriteLine($"at {newest.transform.localPosition.x}, {newest.transform.localPosition.z}");
    Thread.Sleep(16);
}
return GameObject.Alive.Count;
