#nullable enable
using System;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using System.Text;
using static Tickmesh.Native;

namespace Tickmesh
{
    /// <summary>Moves the player's avatar by one tick, as the game does. It must not call the client.</summary>
    public delegate void MoveAvatar(ref Entity avatar, ref Extras extras, in Controls controls, in Setup setup);

    public delegate void GameEventHandler(uint tick, in GameEvent gameEvent);

    public delegate void TickHandler(uint tick, in Step step);

    /// <summary>The default can join any match, and predicts with the module that the match offers.</summary>
    public sealed class ClientOptions
    {
        public string? Game, Version, ModuleDir;
        public MoveAvatar? Move;
        public uint ConnectTimeoutMs, RematchWaitMs;
        public Link Link;
        public bool NoModules, RelayTicks;
    }

    /// <summary>One player in one match. Use it from one thread at a time. Only Update raises its events.</summary>
    public sealed unsafe class Client : IDisposable
    {
        /// <summary>The seat of a spectator, and the owner of an entity that has none.</summary>
        public const ushort Nobody = 65535;

        private static readonly Move Mover = OnMove;

        // The library calls back only inside Update, on its caller's thread, so it holds no managed reference.
        [ThreadStatic] private static Client? updating;

        private readonly Handle handle = new Handle();
        private readonly MoveAvatar? move;
        private ExceptionDispatchInfo? moveFault;
        private Drawn[] view = Array.Empty<Drawn>();
        private int viewLength;
        private Slice predicted;
        private bool inUpdate, disposed;

        public event Action? Connected, SetupChanged, Rematch;
        public event GameEventHandler? GameEvent;
        public event Action<Outcome>? Outcome;
        public event TickHandler? Tick;
        public event Action<uint>? Desync, Rewind, Gap;

        /// <summary>Begins to connect, with the base64 token of match.join or match.watch. It does not wait.</summary>
        public Client(string token, ClientOptions? options = null) : this(Encoding.UTF8.GetBytes(token), options) { }

        public Client(ReadOnlySpan<byte> token, ClientOptions? options = null)
        {
            if (tm_client_abi_version() != AbiVersion)
                throw new TickmeshException(Code.Internal, "the native library is of another version");
            var o = options ?? new ClientOptions();
            move = o.Move;
            static byte[] Terminated(string? text) => Encoding.UTF8.GetBytes(text + "\0");
            fixed (byte* game = Terminated(o.Game), version = Terminated(o.Version), dir = Terminated(o.ModuleDir))
            fixed (byte* data = &First(token))
            {
                var native = new Options
                {
                    Game = game, Version = version, ModuleDir = dir, Link = o.Link,
                    Move = move == null ? IntPtr.Zero : Marshal.GetFunctionPointerForDelegate(Mover),
                    ConnectTimeoutMs = o.ConnectTimeoutMs, RematchWaitMs = o.RematchWaitMs,
                    NoModules = Convert.ToByte(o.NoModules), RelayTicks = Convert.ToByte(o.RelayTicks),
                };
                Must(tm_client_connect(handle, data, (UIntPtr)token.Length, &native));
            }
        }

        /// <summary>Why the client has ended, once Update has returned false.</summary>
        public TickmeshException? Error { get; private set; }

        /// <summary>The entities as of the last Update, by id. The next Update overwrites them.</summary>
        public ReadOnlySpan<Drawn> View => disposed ? throw Disposed() : new ReadOnlySpan<Drawn>(view, 0, viewLength);

        /// <summary>In a match of relay, the steps that follow the last Tick. Read them once Update has returned.</summary>
        public StepList Predicted => disposed ? throw Disposed() : new StepList(predicted);

        public Status Status { get { Status value; Must(tm_client_status(handle, &value)); return value; } }

        public Globals Globals { get { Globals value; Must(tm_client_globals(handle, &value)); return value; } }

        public Setup Setup { get { Setup value; Must(tm_client_setup(handle, &value)); return value; } }

        public Details Details { get { Names names; Must(tm_client_details(handle, &names)); return new Details(names); } }

        public Extras ExtrasOf(uint id) { Extras value; Must(tm_client_extras(handle, id, &value)); return value; }

        /// <summary>Brings the view up to this moment, and raises the events. It returns false after the end.</summary>
        public bool Update()
        {
            if (inUpdate) throw new TickmeshException(Code.InUse, "the client is in another Update");
            // A handler may call Dispose, and it or the next handler may then still read the event.
            bool held = false;
            handle.DangerousAddRef(ref held);
            var outer = updating;
            (updating, inUpdate, predicted) = (this, true, default);
            try { return Advance(); }
            finally
            {
                (updating, inUpdate) = (outer, false);
                handle.DangerousRelease();
            }
        }

        /// <summary>Sets the controls. It returns the action's id, or 0 if nothing changed or was sent.</summary>
        public ulong Input(uint buttons, ReadOnlySpan<byte> data = default)
        {
            ulong id = 0;
            fixed (byte* bytes = &First(data))
                MustFit(tm_client_input(handle, buttons, bytes, (UIntPtr)data.Length, &id));
            return id;
        }

        /// <summary>Sends a one-off action. It returns its id, or 0 if the client is busy or has ended.</summary>
        public ulong Command(ReadOnlySpan<byte> data, bool key = false)
        {
            ulong id = 0;
            var size = (UIntPtr)data.Length;
            fixed (byte* b = &First(data))
                MustFit(key ? tm_client_key_command(handle, b, size, &id) : tm_client_command(handle, b, size, &id));
            return id;
        }

        public void EndTurn() => MustFit(tm_client_end_turn(handle));

        /// <summary>Gives up the seat. Once that is final, the client ends with Removed.</summary>
        public void Leave() => Must(tm_client_leave(handle));

        public void SetLink(Link link) => Must(tm_client_set_link(handle, link));

        /// <summary>
        /// Ends the client, and waits for its threads: at once, or in a handler when Update returns. The seat is held
        /// for a minute.
        /// </summary>
        public void Dispose()
        {
            disposed = true;
            handle.Dispose();
        }

        private bool Advance()
        {
            var code = tm_client_update(handle);
            if (code == Code.InUse) throw Failure(code);
            if (code != Code.Ok) Error ??= Failure(code);
            CopyView();
            var fault = moveFault;
            moveFault = null;
            fault?.Throw();

            Event e;
            while (!disposed && tm_client_poll(handle, &e) == Code.Ok && e.Type != EventType.None) Raise(in e);
            Step* steps;
            UIntPtr count;
            Must(tm_client_predicted(handle, &steps, &count));
            predicted = new Slice(steps, count);
            return code == Code.Ok && !disposed;
        }

        // A loop over the view may dispose of the client, or hold the last reference to it.
        private void CopyView()
        {
            Drawn* entities;
            UIntPtr count;
            Must(tm_client_view(handle, &entities, &count));
            viewLength = (int)count;
            if (viewLength > view.Length) view = new Drawn[2 * viewLength];
            new ReadOnlySpan<Drawn>(entities, viewLength).CopyTo(view);
        }

        private void Raise(in Event e)
        {
            switch (e.Type)
            {
                case EventType.Connected: Connected?.Invoke(); break;
                case EventType.Setup: SetupChanged?.Invoke(); break;
                case EventType.Game: GameEvent?.Invoke(e.Tick, in e.Game); break;
                case EventType.Outcome: Outcome?.Invoke(e.Outcome); break;
                case EventType.Desync: Desync?.Invoke(e.Tick); break;
                case EventType.Rematch: Rematch?.Invoke(); break;
                case EventType.Tick: Tick?.Invoke(e.Tick, in e.Step); break;
                case EventType.Rewind: Rewind?.Invoke(e.Tick); break;
                case EventType.Gap: Gap?.Invoke(e.Tick); break;
            }
        }

        private TickmeshException Failure(Code code) => new TickmeshException(code, String(tm_client_message(handle)));

        private static ObjectDisposedException Disposed() => new ObjectDisposedException(nameof(Client));

        private void Must(Code code)
        {
            if (code != Code.Ok) throw Failure(code);
        }

        // A match may end in any frame, so only the caller's own mistakes throw.
        private void MustFit(Code code)
        {
            if (code == Code.Invalid || code == Code.InUse) throw Failure(code);
        }

        [MonoPInvokeCallback(typeof(Move))]
        private static void OnMove(IntPtr context, Entity* avatar, Extras* extras, Controls* controls, Setup* setup)
        {
            var client = updating!;
            try { client.move!(ref *avatar, ref *extras, in *controls, in *setup); }
            catch (Exception e) { client.moveFault ??= ExceptionDispatchInfo.Capture(e); } // it must not reach Rust
        }
    }
}
