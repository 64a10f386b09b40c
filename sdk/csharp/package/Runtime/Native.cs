#nullable enable
#pragma warning disable CS0649 // the library fills the fields
using System;
using System.Runtime.InteropServices;

namespace Tickmesh
{
    /// <summary>Its finalizer stops the client's threads if Dispose is never called, as on a domain reload.</summary>
    internal sealed class Handle : SafeHandle
    {
        public Handle() : base(IntPtr.Zero, true) => SetHandle(Native.tm_client_create());

        public override bool IsInvalid => handle == IntPtr.Zero;

        protected override bool ReleaseHandle() => Native.tm_client_destroy(ref handle) == Code.Ok;
    }

    /// <summary>IL2CPP finds this attribute by its name.</summary>
    [AttributeUsage(AttributeTargets.Method)]
    internal sealed class MonoPInvokeCallbackAttribute : Attribute
    {
        public MonoPInvokeCallbackAttribute(Type type) { }
    }

    internal static unsafe class Native
    {
#if UNITY_IOS && !UNITY_EDITOR
        private const string Library = "__Internal";
#else
        private const string Library = "tickmesh";
#endif
        private const CallingConvention C = CallingConvention.Cdecl;
        public const uint AbiVersion = 1;

        public enum EventType { None, Connected, Setup, Game, Outcome, Desync, Rematch, Tick, Rewind, Gap }

        public ref struct Event
        {
            public EventType Type;
            public uint Tick;
            public Outcome Outcome;
            public GameEvent Game;
            public Step Step;
        }

        public struct Names
        {
            public IntPtr Match, Game, Version, Mode, Team, Node, Gateway, Reason, Detail;
            public Slice WaitingFor;
        }

        public struct Options
        {
            public byte* Game, Version, ModuleDir;
            public IntPtr Move, Context;
            public uint ConnectTimeoutMs, RematchWaitMs;
            public Link Link;
            public byte NoModules, RelayTicks;
        }

        [UnmanagedFunctionPointer(C)]
        public delegate void Move(IntPtr context, Entity* avatar, Extras* extras, Controls* controls, Setup* setup);

        public static int Check(int index, int count) =>
            (uint)index < (uint)count ? index : throw new ArgumentOutOfRangeException(nameof(index));

        // Debian's Mono gives a ReadOnlySpan's indexer and GetPinnableReference other signatures than the standard does.
        // So this package does not index such a span, loop over one, or name one in a fixed statement.
        public static ref T First<T>(ReadOnlySpan<T> span) => ref MemoryMarshal.GetReference(span);

        public static ReadOnlySpan<byte> Utf8(IntPtr text)
        {
            int size = 0;
            while (text != IntPtr.Zero && ((byte*)text)[size] != 0) size++;
            return new ReadOnlySpan<byte>((void*)text, size);
        }

        public static string String(IntPtr text) => System.Text.Encoding.UTF8.GetString(Utf8(text));

        [DllImport(Library, CallingConvention = C)]
        public static extern uint tm_client_abi_version();

        [DllImport(Library, CallingConvention = C)]
        public static extern IntPtr tm_client_create();

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_destroy(ref IntPtr client);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_connect(Handle client, byte* token, UIntPtr size, Options* options);

        [DllImport(Library, CallingConvention = C)]
        public static extern IntPtr tm_client_message(Handle client);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_update(Handle client);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_poll(Handle client, Event* polled);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_view(Handle client, Drawn** entities, UIntPtr* count);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_predicted(Handle client, Step** steps, UIntPtr* count);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_extras(Handle client, uint id, Extras* extras);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_globals(Handle client, Globals* globals);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_setup(Handle client, Setup* setup);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_status(Handle client, Status* status);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_details(Handle client, Names* details);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_input(Handle client, uint buttons, byte* data, UIntPtr size, ulong* id);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_command(Handle client, byte* data, UIntPtr size, ulong* id);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_key_command(Handle client, byte* data, UIntPtr size, ulong* id);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_end_turn(Handle client);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_leave(Handle client);

        [DllImport(Library, CallingConvention = C)]
        public static extern Code tm_client_set_link(Handle client, Link link);
    }
}
