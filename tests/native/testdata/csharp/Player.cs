// Takes the orders of player.c, and writes the same lines.
using System;
using System.Buffers.Binary;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Text;
using System.Threading;
using Tickmesh;

static class Player
{
    static ulong issued, moves;
    static long ownGarbage;

    static string Quote(string text) =>
        '"' + string.Concat(text.Select(c => c < ' ' || c == '"' || c == '\\' ? $"\\u{(int)c:x4}" : $"{c}")) + '"';

    static string Quote(ReadOnlySpan<byte> text) => Quote(Encoding.UTF8.GetString(text));

    static IEnumerable<string> Quote(CommandList commands)
    {
        var quoted = new List<string>();
        foreach (var command in commands) quoted.Add(Quote(command.Data));
        return quoted;
    }

    static void Print(string kind, string fields) => Console.WriteLine($"{{\"{kind}\":{{{fields.Replace('`', '"')}}}}}");

    static void Throws<T>(Action action) where T : Exception
    {
        try { action(); } catch (T) { return; }
        throw new InvalidOperationException($"no {typeof(T)}");
    }

    static void CheckThatASpawnerSurvivesExceptions()
    {
        var (did, failing) = ("", 0u);
        var spawner = new Spawner<uint>(
            d => { did += $"+{d.State.Id}"; return d.State.Id; },
            (id, _) => { if (id == failing) throw new FormatException(); },
            id => did += $"-{id}");
        void Show(params uint[] ids) => spawner.Show(ids.Select(id => new Drawn { State = { Id = id } }).ToArray());
        Show(1, 4);
        failing = 3;
        Throws<FormatException>(() => Show(2, 3, 4));
        failing = 0;
        Show(2, 3, 4);
        Show();
        if (did != "+1+4-1+2+3-2-3-4") throw new InvalidOperationException(did);
    }

    static void CheckThatNoPointerCanBeKept()
    {
        var kept = typeof(Client).Assembly.GetExportedTypes().FirstOrDefault(type => !type.IsByRefLike && type.IsValueType &&
            type.GetFields(BindingFlags.Instance | BindingFlags.NonPublic)
                .Any(field => field.FieldType == typeof(IntPtr) || field.FieldType.Name == "Slice"));
        if (kept != null) throw new InvalidOperationException($"{kept} points into the library, and is no ref struct");
    }

    static void Walk(ref Entity avatar, ref Extras extras, in Controls controls, in Setup setup)
    {
        if ((controls.Buttons & 1) != 0 && avatar.Pos.X < BinaryPrimitives.ReadUInt16LittleEndian(setup.Level))
        {
            avatar.Pos.X++;
            extras.SetPrivate(0, extras.Private(0) + 1);
        }
        moves++;
    }

    static void Listen(Client client)
    {
        // What the handlers allocate is not the client's garbage.
        static void Begin() => ownGarbage -= GC.GetAllocatedBytesForCurrentThread();
        static void End(int type, uint tick, string more = "")
        {
            Print("event", $"`type`:{type},`tick`:{tick}{more}");
            ownGarbage += GC.GetAllocatedBytesForCurrentThread();
        }
        client.GameEvent += (uint tick, in GameEvent e) =>
        {
            Begin();
            var isPrivate = e.IsPrivate ? "true" : "false";
            End(3, tick, $",`seq`:{e.Seq},`kind`:`{e.Kind}`,`private`:{isPrivate},`data`:{Quote(e.Data)}");
        };
        client.Outcome += o => { Begin(); End(4, o.Tick, $",`action`:{o.Action},`fate`:{(int)o.Fate}"); };
        client.Rematch += () => { Begin(); End(6, 0); };
        client.Tick += (uint tick, in Step step) =>
        {
            Begin();
            End(7, tick, $",`commands`:[{string.Join(",", Quote(step.Commands))}]");
        };
        client.Rewind += tick => { Begin(); End(8, tick); };
        client.Gap += tick => { Begin(); End(9, tick); };
    }

    static void Obey(Client client, string[] order)
    {
        ulong action = 0;
        var stick = order.Skip(2).Select(byte.Parse).Concat(new byte[3]).Take(3);
        switch (order[0])
        {
            case "input": action = client.Input(uint.Parse(order[1]), stick.ToArray()); break;
            case "say": action = client.Command(Encoding.UTF8.GetBytes(order[1]), key: true); break;
            case "stall": Thread.Sleep(1000 * int.Parse(order[1])); break;
            case "lose": client.SetLink(new Link { Loss = int.Parse(order[1]) }); break;
            case "turn": client.EndTurn(); break;
            case "leave": client.Leave(); break;
        }
        if (action != 0) issued = action;
    }

    // The view is reported from the objects that a spawner keeps.
    static void Report(Client client, List<Drawn[]> objects)
    {
        var s = client.Status;
        var setup = client.Setup;
        var view = objects.Select(o => o[0].State).OrderBy(e => e.Id).Select(e =>
            $"{{`id`:{e.Id},`owner`:{e.Owner},`x`:{e.Pos.X},`y`:{e.Pos.Y},`angle`:{e.Angle},`field`:{e.Field(0)}," +
            $"`secret`:{client.ExtrasOf(e.Id).Private(1)},`text`:{Quote(client.ExtrasOf(e.Id).Text.ToString())}" + "}");
        var predicted = new List<string>();
        foreach (var step in client.Predicted)
        {
            if (client.Predicted.Length > 0) predicted.AddRange(Quote(step.Commands)); // reading it again frees nothing
        }
        Print("report", $"`predicted`:[{string.Join(",", predicted)}],`state`:{(int)s.State},`phase`:{(int)s.Phase},`seat`:{s.Seat},`epoch`:{s.Epoch}," +
            $"`sealed`:{s.SealedTick},`pending`:{s.Pending},`reconnects`:{s.Reconnects},`rollbacks`:{s.Rollbacks}," +
            $"`hashes`:{s.HashesChecked},`desyncs`:{s.Desyncs},`rtt`:{s.Rtt},`confirm`:{s.Confirm},`issued`:{issued}," +
            $"`moves`:{moves},`version`:`{client.Details.Version}`,`level`:{setup.Level.Length},`zone`:`{setup.Zone}`," +
            $"`options`:{Quote(setup.Options)},`global`:{client.Globals.Field(1)},`view`:[{string.Join(",", view)}]");
    }

    static TickmeshException? Play(Client client)
    {
        var orders = new BlockingCollection<string?>();
        new Thread(() => { while (Console.ReadLine() is { } line) orders.Add(line); orders.Add(null); })
            { IsBackground = true }.Start();
        var objects = new List<Drawn[]>();
        var spawner = new Spawner<Drawn[]>(
            _ => { objects.Add(new Drawn[1]); return objects[^1]; }, (o, d) => o[0] = d, o => objects.Remove(o));
        Listen(client);
        client.Connected += () => Throws<TickmeshException>(() => client.Update());
        Throws<TickmeshException>(() => client.Input(0, new byte[65]));
        for (int frame = 0, littered = 0; ; frame++)
        {
            long before = GC.GetAllocatedBytesForCurrentThread() - ownGarbage;
            if (!client.Update()) return client.Error;
            spawner.Show(client.View);
            _ = (client.Status, client.Globals, client.ExtrasOf(1), client.Predicted.Length);
            // The first call of each kind may allocate, and so does a spawn.
            if (GC.GetAllocatedBytesForCurrentThread() - ownGarbage > before && ++littered > 15)
                throw new InvalidOperationException($"{littered} of {frame} frames have made garbage");
            if (frame % 4 == 0) Report(client, objects);
            if (!orders.TryTake(out var order, 16)) continue;
            if (order == null) return null;
            Obey(client, order.Split(' '));
        }
    }

    static void Main(string[] args)
    {
        Thread.CurrentThread.CurrentCulture = System.Globalization.CultureInfo.InvariantCulture;
        var named = args.Skip(1).Select(a => a.Split('=')).ToDictionary(a => a[0], a => a[1]);
        string? Get(string name) => named.GetValueOrDefault(name);
        var options = new ClientOptions
        {
            Game = Get("game"), Version = Get("version"), ModuleDir = Get("modules"), RelayTicks = true,
            Move = Get("move") == null ? null : Walk,
            ConnectTimeoutMs = uint.Parse(Get("timeout") ?? "60000"), RematchWaitMs = uint.Parse(Get("rematch") ?? "0"),
            Link = new Link { RttMs = uint.Parse(Get("rtt") ?? "0"), Loss = double.Parse(Get("loss") ?? "0") },
        };
        CheckThatASpawnerSurvivesExceptions();
        CheckThatNoPointerCanBeKept();
        TickmeshException? error;
        try
        {
            var client = new Client(args[0], options);
            error = Play(client);
            client.Dispose();
            client.Dispose();
            Throws<ObjectDisposedException>(() => client.Update());
            Throws<ObjectDisposedException>(() => _ = client.View.Length);
            Throws<ObjectDisposedException>(() => _ = client.Predicted.Length);
        }
        catch (TickmeshException refused) { error = refused; }
        Print("end", $"`code`:{(int)(error?.Code ?? 0)},`message`:{Quote(error?.Message ?? "")}");
    }
}
