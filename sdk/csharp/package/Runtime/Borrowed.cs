// These point into the library's memory, which lasts until the handler returns, or else until the next Update or Dispose.
// They are ref structs, so the compiler refuses to keep one in a field, a collection or a lambda.
#nullable enable
#pragma warning disable CS0649 // the library fills the fields
using System;

namespace Tickmesh
{
    internal readonly unsafe struct Slice
    {
        public readonly void* Data;
        private readonly UIntPtr count;

        public Slice(void* data, UIntPtr count)
        {
            Data = data;
            this.count = count;
        }

        public int Count => (int)count;

        public ReadOnlySpan<T> As<T>() where T : unmanaged => new ReadOnlySpan<T>(Data, Count);

        public override string ToString() => System.Text.Encoding.UTF8.GetString(As<byte>());
    }

    /// <summary>The static data of the player's zone.</summary>
    public readonly ref struct Setup
    {
        public readonly long TickNanos;
        private readonly Slice zone, level, options;

        public string Zone => zone.ToString();
        public ReadOnlySpan<byte> Level => level.As<byte>();
        public ReadOnlySpan<byte> Options => options.As<byte>();
    }

    /// <summary>A key event, or a cosmetic one if Seq is 0. Only its strings allocate.</summary>
    public readonly ref struct GameEvent
    {
        public readonly ulong Seq;
        public readonly ushort Seat;
        private readonly byte isPrivate;
        private readonly IntPtr kind, player, zone, team, reason, detail;
        private readonly Slice data;

        public bool IsPrivate => isPrivate != 0;
        public ReadOnlySpan<byte> KindUtf8 => Native.Utf8(kind);
        public string Kind => Native.String(kind);
        public string Player => Native.String(player);
        public string Zone => Native.String(zone);
        public string Team => Native.String(team);
        public string Reason => Native.String(reason);
        public string Detail => Native.String(detail);
        public ReadOnlySpan<byte> Data => data.As<byte>();
    }

    public readonly ref struct Join
    {
        public readonly ushort Seat;
        public readonly uint Visitor;
        private readonly Slice player, team, data;

        public string Player => player.ToString();
        public string Team => team.ToString();
        public ReadOnlySpan<byte> Data => data.As<byte>();
    }

    public readonly ref struct Command
    {
        public readonly ushort Seat;
        private readonly byte key;
        public readonly byte Rewind;
        private readonly Slice data;

        public bool IsKey => key != 0;
        public ReadOnlySpan<byte> Data => data.As<byte>();
    }

    /// <summary>All that the players did in one tick of a relay match.</summary>
    public readonly ref struct Step
    {
        private readonly byte ending;
        private readonly Slice leaves, joins, inputs, commands, disconnects, reconnects;

        public bool Ending => ending != 0;
        public ReadOnlySpan<ushort> Leaves => leaves.As<ushort>();
        public JoinList Joins => new JoinList(joins);
        public ReadOnlySpan<PlayerInput> Inputs => inputs.As<PlayerInput>();
        public CommandList Commands => new CommandList(commands);
        public ReadOnlySpan<ushort> Disconnects => disconnects.As<ushort>();
        public ReadOnlySpan<ushort> Reconnects => reconnects.As<ushort>();
    }

    // A span cannot hold ref structs, and nor can a generic type.
    public ref struct JoinList
    {
        private readonly Slice items;
        private int visited;

        internal JoinList(Slice items) => (this.items, visited) = (items, 0);

        public readonly int Length => items.Count;
        public readonly unsafe Join this[int index] => ((Join*)items.Data)[Native.Check(index, Length)];
        public readonly Join Current => this[visited - 1];

        public readonly JoinList GetEnumerator() => new JoinList(items);

        public bool MoveNext() => ++visited <= Length;
    }

    public ref struct CommandList
    {
        private readonly Slice items;
        private int visited;

        internal CommandList(Slice items) => (this.items, visited) = (items, 0);

        public readonly int Length => items.Count;
        public readonly unsafe Command this[int index] => ((Command*)items.Data)[Native.Check(index, Length)];
        public readonly Command Current => this[visited - 1];

        public readonly CommandList GetEnumerator() => new CommandList(items);

        public bool MoveNext() => ++visited <= Length;
    }

    public ref struct StepList
    {
        private readonly Slice items;
        private int visited;

        internal StepList(Slice items) => (this.items, visited) = (items, 0);

        public readonly int Length => items.Count;
        public readonly unsafe Step this[int index] => ((Step*)items.Data)[Native.Check(index, Length)];
        public readonly Step Current => this[visited - 1];

        public readonly StepList GetEnumerator() => new StepList(items);

        public bool MoveNext() => ++visited <= Length;
    }
}
